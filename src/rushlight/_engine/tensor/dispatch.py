"""The one door that every operation goes through: autocast, transforms, autograd, execution."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from ..compiler.plan import Fresh, Operands, Plan, Result, view_of
from ..core import dtypes
from ..core import layout as layouts
from ..core.cache import cached_property, remember, without_collection
from ..core.device import CPU
from ..core.device import device as Device
from ..core.errors import DeviceError, DTypeError, ShapeError
from ..core.layout import Layout
from ..kernels.expressions import Buffer, View
from ..kernels.steps import Loop, Step
from . import graph, tracing
from .derivative import Derivative, signature_of
from .execution import LayoutChanged, execute
from .graph import Edge
from .state import is_tracing, local, using
from .tensor import Tensor

_MOST_PLANS = 8192
plans: dict[Hashable, Plan] = {}
Settings = dict[str, Any]
R = TypeVar("R")
V = TypeVar("V")


class Op(Generic[R]):
    """An operation. Operands are positional: tensors, numbers or None. Settings are keywords.

    A plan is made for each combination of settings and operand layouts. Numbers are not part of
    that: they are arguments of the plan's program.

    `vjp` turns the result's gradient into one for each operand, in tensor code. Its parameters
    pick what it gets, by name: any operand or setting, `grad` and `out` for the first result,
    `extras` for the other results (which then have no gradient), or `grads` and `outs` for all.
    """

    name: str
    vjp: Callable[..., Any] | None = None
    differentiable = True
    fetches = False
    """Whether it brings operands from other devices to its own, and not only 0-d ones."""

    def __call__(self, *operands: Any, **settings: Any) -> R:
        key: list[Any] = [self]
        tracked = False
        for each in operands:
            if isinstance(each, Tensor):
                key.append(each._layout)
                if each._requires_grad or each._base is not None:
                    tracked = True
            else:
                key.append(type(each))
        if settings:
            key += settings.items()
        state = local.state
        if state.autocast and state.autocast.concerns(self):
            return state.autocast.apply(self, operands, settings)
        if state.transform and state.transform.concerns(self, operands):
            return state.transform.apply(self, operands, settings)
        plan = plans.get(tuple(key))
        if plan is None:
            plan = self.plan_for(operands, settings)
            if plan.has_strays and not is_tracing():
                return self(*self.brought(plan, operands), **settings)
        try:
            if not (tracked and state.grad_enabled and self.differentiable):
                return execute(plan, operands, state.tape)
            edges: list[Edge | None] = []
            needs = 0
            for each in operands:
                edge = None
                if isinstance(each, Tensor):
                    if each._base is not None:
                        edge = graph.edge_of(each)
                    elif each._requires_grad:
                        edge = each._edge or (each, 0)
                edges.append(edge)
                needs += needs + (edge is not None)
            if needs and plan.writes:
                return self.write_with_history(*operands, **settings)
            result = execute(plan, operands, state.tape)
            if needs:
                derivative = plan.derivatives.get(needs) or self.derivative(plan, edges, settings)
                derivative.record(edges, operands, result, state.tape)
            return result
        except LayoutChanged:
            return self(*operands, **settings)

    def plan_for(self, operands: Sequence[Any], settings: Settings) -> Plan:
        kinds = [each._layout if isinstance(each, Tensor) else type(each) for each in operands]
        key: Any = (self, *kinds, *settings.items())
        if plan := plans.get(key) or plans.get((key,)):
            return plan
        with without_collection():
            plan = self.make_plan([self._layout_of(each) for each in kinds], settings)
        if (
            plan.only_layout
            and plan.only_layout.weak
            and not any(isinstance(x, Layout) for x in kinds)
        ):
            raise TypeError(f"{self.name}: needs a Tensor, but got only numbers.")
        # Dispatch must not find a plan whose operands are not all where it runs.
        return remember(plans, (key,) if plan.has_strays else key, plan, _MOST_PLANS)

    def device_for(self, operands: Operands, settings: Settings) -> Device:
        """Where it runs. An operation that has no tensor to follow takes a `device` setting."""
        gpus = (each.device for each in operands if each and each.device is not CPU)
        return settings.get("device") or next(gpus, CPU)

    def brought(self, plan: Plan, operands: Sequence[Any]) -> list[Any]:
        """The operands on the plan's device, if those that are elsewhere may be moved."""
        for at, each in enumerate(plan.operands):
            is_stray = each and not each.weak and each.device is not plan.device
            if each and is_stray and (at in plan.writes or (each.ndim and not self.fetches)):
                raise DeviceError(
                    f"{self.name}: Expected all tensors to be on the same device, but a {each} "
                    f"tensor is on {each.device} and another on {plan.device}. Move one with .to()."
                )
        return [x.to(plan.device) if isinstance(x, Tensor) else x for x in operands]

    def _layout_of(self, kind: Layout | type) -> Layout | None:
        if isinstance(kind, Layout):
            return kind
        found = layouts.of_number(kind)
        if found is None and kind is not type(None):
            raise TypeError(f"{self.name}: needs a Tensor or a number, but got {kind.__name__}.")
        return found

    def define_vjp(self, vjp: Callable[..., V]) -> Callable[..., V]:
        self.vjp = vjp
        return vjp

    def derivative(self, plan: Plan, edges: Sequence[Any], settings: Settings) -> Derivative:
        needs = tuple(map(bool, edges))
        bits = functools.reduce(lambda bits, needed: 2 * bits + needed, needs, 0)
        if bits not in plan.derivatives:
            with without_collection():
                plan.derivatives[bits] = Derivative(self, plan, needs, settings, Composite)
        return plan.derivatives[bits]

    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        raise NotImplementedError

    def signature(self) -> inspect.Signature:
        """Names the operands for `vjp`."""
        raise NotImplementedError

    def write_with_history(self, *operands: Any, **settings: Any) -> Any:
        """Do an operation that changes its operands, in a way that autograd can follow."""
        raise NotImplementedError

    def into(self: Op[Tensor], out: Tensor | None, *operands: Any, **settings: Any) -> Tensor:
        """The result, written to `out` if there is one. An operand as `out` makes it in place."""
        if out is None:
            return self(*operands, **settings)
        state = local.state
        if state.transform:
            with_copy = [each.clone() if each is out else each for each in operands]
            return out.copy_(self(*with_copy, **settings))
        for each in operands:
            if each is out:
                break
        else:
            self._resize(out, operands, settings)
        if state.grad_enabled and (graph.edge_of(out) or any(graph.edges_of(operands))):
            self._into_with_history(out, operands, settings)
        else:
            self._write(out, operands, settings)
        return out

    def update(self: Op[Tensor], target: Tensor, other: Any) -> Tensor:
        """`into(target, target, other)`, with a short way for when no history is involved."""
        state = local.state
        is_tracked = state.grad_enabled and (
            graph.edge_of(target) or (isinstance(other, Tensor) and graph.edge_of(other))
        )
        if is_tracked or state.transform or other is target:
            return self.into(target, target, other)
        self._updating(target, other)
        return target

    @functools.cached_property
    def _updating(self: Op[Tensor]) -> Callable[..., None]:
        return _writing(self, 0).__call__  # calling the method is quicker than calling the object

    def _resize(self, out: Tensor, operands: Sequence[Any], settings: Settings) -> None:
        (result,) = filter(None, self.plan_for(operands, settings).results)
        if out.shape != result.layout.shape:
            if out.numel():
                message = f"{self.name}: `out` is {out._layout}, and is resized to {result.layout}."
                warnings.warn(message, stacklevel=4)
            out.resize_(result.layout.shape)

    def _write(self, out: Tensor, operands: Sequence[Any], settings: Settings) -> None:
        places, others = [], []
        for at, each in enumerate(operands):
            if each is out:
                places.append(at)
            else:
                others.append(each)
        _writing(self, *places)(out, *others, **settings)

    def _into_with_history(
        self: Op[Tensor], out: Tensor, operands: Sequence[Any], settings: Settings
    ) -> None:
        graph.check_writable(out)
        plan, edges = self.plan_for(operands, settings), graph.edges_of(operands)
        if plan.has_strays and not is_tracing():
            self._into_with_history(out, self.brought(plan, operands), settings)
            return
        result = plan.results[0]
        assert result is not None
        _check_fits(self.name, result.layout, out._layout)
        derivative = self.derivative(plan, edges, settings)
        kept = [  # the write must not reach what the derivative needs
            each.clone()
            if at in derivative.kept and getattr(each, "_counter", 0) is out._counter
            else each
            for at, each in enumerate(operands)
        ]
        if not out.dtype.is_floating_point:
            with using(grad_enabled=False):
                self._write(out, operands, settings)
        elif any(edges) and self.differentiable and result.layout.dtype is out.dtype:
            with using(grad_enabled=False):
                self._write(out, operands, settings)
            graph.rewrite_history(out, (derivative.node(edges, kept, (out,), local.state.tape), 0))
        else:
            out.copy_(self(*kept, **settings))


def _check_fits(name: str, result: Layout, out: Layout) -> None:
    if result.shape != out.shape:
        raise ShapeError(f"{name}: a {result} result cannot be written to a {out} tensor.")
    if result.dtype.kind > out.dtype.kind:
        raise DTypeError(f"{name}: result type {result.dtype} can't be cast to {out.dtype}.")


class Primitive(Op[Tensor]):
    """An operation that lowers to steps itself, and has its own batching rule.

    - `infer(*layouts, **settings)` checks the operands and gives the layout of the result, a
      tuple of them, or None if the operation `writes` to operands instead.
    - `lower(*results, *operands, **settings)` gives the steps, from views.
      `lower_on_gpu` takes its place where a GPU needs other steps.
    - `batch(*operands, **settings)` does the same work on tensors with one more dimension in front.
    """

    writes: tuple[int, ...] = ()
    infer: Callable[..., Any]
    lower: Callable[..., list[Step]]
    batch: Callable[..., Any]

    def __init__(self, name: str) -> None:
        self.name = name

    def signature(self) -> inspect.Signature:
        return signature_of(self.infer)

    def lower_on_gpu(self, *views: Any, **settings: Any) -> list[Step]:
        return self.lower(*views, **settings)

    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        inferred = self.infer(*operands, **settings)
        outputs = inferred if isinstance(inferred, tuple) else (inferred,) if inferred else ()
        device = self.device_for(operands, settings)
        outputs = tuple([each.on(device) for each in outputs])
        lower = self.lower if device is CPU else self.lower_on_gpu

        def emit(views: Sequence[View | None], buffers: Sequence[Buffer]) -> list[Step]:
            steps = lower(*map(view_of, outputs, buffers), *views, **settings)
            steps = [each for each in steps if not (isinstance(each, Loop) and 0 in each.shape)]
            for step in steps:
                step.origins = (self.name,)
            return steps

        results = [Result(each, at) for at, each in enumerate(outputs)]
        fresh = [Fresh.holding(each) for each in outputs]
        is_tuple = isinstance(inferred, tuple)
        return Plan(self.name, operands, fresh, results, emit, self.writes, is_tuple, device)


class Composite(Op[R]):
    """An operation written in plain tensor code, which is traced once per plan and fused.

    Without a `vjp` of its own, it is differentiated through that code.
    """

    def __init__(
        self,
        forward: Callable[..., R],
        name: str | None = None,
        is_derivative: bool = False,
        device: Device | None = None,
    ) -> None:
        """Unless it `is_derivative` of another, every result has a storage to itself."""
        self.forward, self.is_derivative, self.device = forward, is_derivative, device
        self.name = name or forward.__name__.strip("_")
        self.__doc__ = forward.__doc__

    def signature(self) -> inspect.Signature:
        return signature_of(self.forward)

    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        forward = functools.partial(self.forward, **settings)
        device = self.device or self.device_for(operands, settings)
        return tracing.trace(self.name, forward, operands, self.is_derivative, device)

    def write_with_history(self, *operands: Any, **settings: Any) -> Any:
        plan = self.plan_for(operands, settings)
        if plan.writes != (0,) or plan.results or is_tracing():
            return self.unfused(*operands, **settings)
        self._on_a_copy.into(operands[0], *operands, **settings)
        return None

    @cached_property
    def _on_a_copy(self) -> Composite[Tensor]:
        """Returns what this one writes to its first operand, and so has a fused derivative."""

        def forward(target: Tensor, *others: Any, **settings: Any) -> Tensor:
            self(target := target.clone(), *others, **settings)
            return target

        return Composite(forward, self.name)

    def unfused(self, *operands: Any, **settings: Any) -> R:
        """Run the code itself. As in a trace, it sees numbers as 0-d tensors, and no autocast."""
        tensors = [each for each in operands if isinstance(each, Tensor)]
        floating = next((x.dtype for x in tensors if x.dtype.is_floating_point), dtypes.default)

        def as_tensor(operand: Any) -> Any:
            if (number := layouts.of_number(type(operand))) is None:
                return operand
            of = dtypes.arithmetic(floating) if number.dtype.is_floating_point else number.dtype
            with using(transform=None):
                return tensors[0].new_full((), operand, dtype=of)

        with tensors[0].device, using(autocast=None):
            return self.forward(*map(as_tensor, operands), **settings)


def composite(forward: Callable[..., R]) -> Composite[R]:
    """Make plain tensor code one fused operation. See `Op` for what its parameters may be."""
    return Composite(forward)


@functools.lru_cache(maxsize=1024)
def _writing(op: Op[Tensor], *places: int) -> Composite[None]:
    """`op` writing to a first operand, which is also its operand in each of `places`."""

    def forward(out: Tensor, *others: Any, **settings: Any) -> None:
        operands = list(others)
        for at in places:
            operands.insert(at, out)
        result = op(*operands, **settings)
        _check_fits(op.name, result._layout, out._layout)
        out.copy_(result)

    return Composite(forward, op.name + "_")
