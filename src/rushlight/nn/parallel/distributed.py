"""`DistributedDataParallel`: a copy of the model on each rank, trained as one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from rushlight._engine import api as rl
from rushlight._engine.core.device import DeviceLike
from rushlight.distributed import ProcessGroup, group
from rushlight.distributed._groups import resolve
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._buckets import copy_from
from rushlight.nn.parallel._reducer import Join, Options, Reducer
from rushlight.nn.parallel._trees import moved

_ONLY_IF_OFF = {
    "batched_grad_copy", "bucket_cap_mb_list", "delay_all_reduce_named_params", "device_mesh",
    "mixed_precision", "param_to_hook_all_reduce", "skip_all_reduce_unused_params",
}  # fmt: skip


class DistributedDataParallel(Module):
    """Start `module` from rank 0's weights, and average its gradients over the ranks.

    Gradients travel in buckets of `bucket_cap_mb` while backward goes on, and with them rank 0's
    buffers. Two options send less: `gradient_dtype`, float16 or bfloat16, and `top_k`, the share
    of each bucket that is sent, largest first, while the rest is added to the next step's
    gradient. Inputs move to `device_ids[0]` if that is given.

    With `forward_sync_buffers=False` buffers are sent only at the start. Without that option,
    `broadcast_buffers=False` never sends them.

    Unused parameters always work, so `find_unused_parameters` is a hint, as are `output_device`,
    `dim`, `check_reduction`, `gradient_as_bucket_view` and `static_graph`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        forward_sync_buffers: bool | None = None,
        gradient_dtype: rl.dtype | None = None,
        top_k: float | None = None,
        **unsupported: Any,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        for key, value in unsupported.items():
            if key not in _ONLY_IF_OFF:
                raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
            if value not in (None, False):
                raise NotImplementedError(f"{name}: {key} is not supported.")
        if gradient_dtype not in (None, rl.float16, rl.bfloat16):
            raise ValueError(f"{name}: got {gradient_dtype=}, but needs float16 or bfloat16.")
        if top_k is not None and not 0 < top_k <= 1:
            raise ValueError(f"{name}: got {top_k=}, but needs a share in (0, 1], such as 0.01.")
        if device_ids and len(device_ids) > 1:
            raise ValueError(f"{name}: got {device_ids=}, but a rank has one device.")
        self.module, self.process_group = module, resolve(process_group)
        self.device_ids, self.output_device, self.dim = device_ids, output_device, dim
        if not any(each.requires_grad for each in module.parameters()):
            raise RuntimeError(f"{name}: the module has no parameter that requires grad.")
        self._device = next(module.parameters()).device
        if device_ids and rl.device(device_ids[0] or 0).type != self._device.type:
            raise ValueError(f"{name}: got {device_ids=}, but the module is on {self._device}.")
        syncs = broadcast_buffers if forward_sync_buffers is None else forward_sync_buffers
        megabytes = Options().bucket_cap_mb if bucket_cap_mb is None else bucket_cap_mb
        self._options = Options(syncs is None or bool(syncs), megabytes, gradient_dtype, top_k)
        self.require_backward_grad_sync = True
        self._made: Reducer | None = None
        reducer = self._reducer()
        if init_sync:
            reducer.copy_from(0)
            if forward_sync_buffers is not None and not forward_sync_buffers:
                copy_from(reducer.channel, 0, module.buffers(), "the first broadcast of buffers")

    def _reducer(self) -> Reducer:
        """A copy gets its own only when it is trained, since making one takes all ranks."""
        if self._made is None:
            if not (channel := resolve(self.process_group).channel):
                raise ValueError(f"{type(self).__name__}: this rank is not in process_group.")
            self._made = Reducer(self.module, channel, self._options)
        return self._made

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Call the module. This involves no other rank."""
        if self.device_ids:
            inputs, kwargs = moved((inputs, kwargs), self._device)
        if not (self.require_backward_grad_sync and rl.is_grad_enabled()):
            return self.module(*inputs, **kwargs)
        with self._reducer().watching():
            return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Forward passes in here leave their gradients on this rank, for a later one to average."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    @contextlib.contextmanager
    def join(
        self,
        divide_by_initial_world_size: bool = True,
        enable: bool = True,
        throw_on_early_termination: bool = False,
    ) -> Iterator[None]:
        """Let ranks take unequal numbers of steps. All end with the model of the last to finish."""
        if not enable:
            yield
            return
        reducer = self._reducer()
        reducer.join = Join(divide_by_initial_world_size, throw_on_early_termination)
        try:
            yield
            reducer.stand_by()
        finally:
            reducer.join = None

    def register_comm_hook(self, state: object, hook: object) -> NoReturn:
        """Refuse: compression is chosen when the model is wrapped."""
        raise NotImplementedError(
            "register_comm_hook is left out on purpose; pass gradient_dtype= or top_k=."
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"_made": None}
        if self.process_group is group.WORLD:
            state["process_group"] = None
        return state
