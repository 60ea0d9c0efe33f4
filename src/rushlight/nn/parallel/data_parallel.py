"""`DataParallel`: one batch over several devices of one process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import cuda
from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.device import DeviceLike
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._trees import mapped, moved


def _replica(module: Module, device: rl.device, made: dict[int, Any]) -> Any:
    """A shallow copy on `device`, whose gradients flow back and whose buffers are its own."""
    twin = made[id(module)] = object.__new__(type(module))
    state = module.__getstate__()
    for registry, duplicate in {
        "_parameters": lambda param: param.to(device),
        "_buffers": lambda buffer: buffer.to(device, copy=True),
        "_modules": lambda child: _replica(child, device, made),
    }.items():
        for name, member in state[registry].items():
            if member is not None:
                if id(member) not in made:
                    made[id(member)] = duplicate(member)
                state[registry][name] = made[id(member)]
    twin.__setstate__(state)
    return twin


class DataParallel(Module):
    """Cut the inputs along `dim`, run a copy of `module` on each device, and join the outputs.

    `device_ids` are all GPUs by default, and `module` belongs on the first. Only that one's
    buffers are updated. Without a GPU this simply calls `module`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        given = range(cuda.device_count()) if device_ids is None else device_ids
        devices = [rl.device(each or 0) for each in given]
        self.device_ids = [x for x in devices if x.type != "cuda" or cuda.is_available()]
        self.module, self.output_device, self.dim = module, output_device, dim
        if len(self.device_ids) == 1:
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Devices get their work in turn, and then run side by side."""
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        outputs = []
        shares = self._shares((inputs, kwargs))
        # All copies come first, since running the module changes its buffers.
        copies = [_replica(self.module, each, {}) for each in self.device_ids[1 : len(shares)]]
        for module, share, device in zip(
            [self.module, *copies], shares, self.device_ids, strict=False
        ):
            args, named = moved(share, device)
            with cuda.device(device if device.type == "cuda" else -1):
                outputs.append(module(*args, **named))
        target = self.device_ids[0] if self.output_device is None else self.output_device
        outputs = moved(outputs, rl.device(target))
        return mapped(self._joined, *outputs) if len(self.device_ids) > 1 else outputs[0]

    def _shares(self, tree: Any) -> list[Any]:
        """A short batch gives fewer shares than there are devices."""
        counts = set()

        def cut(leaf: Any, at: int) -> Any:
            if not isinstance(leaf, Tensor) or not leaf.ndim:
                return leaf
            counts.add(len(chunks := leaf.chunk(len(self.device_ids), self.dim)))
            if len(counts) > 1:
                raise ValueError(f"DataParallel: the inputs differ in size along dim={self.dim}.")
            return chunks[at]

        first = mapped(lambda leaf: cut(leaf, 0), tree)
        rest = range(1, max(counts, default=1))
        return [first, *[mapped(lambda leaf, at=at: cut(leaf, at), tree) for at in rest]]

    def _joined(self, *parts: Any) -> Any:
        if parts[0] is None:
            return None
        if not isinstance(parts[0], Tensor):
            raise TypeError(f"DataParallel: cannot join outputs of type {type(parts[0]).__name__}.")
        return rl.cat(parts, self.dim) if parts[0].ndim else rl.stack(parts)
