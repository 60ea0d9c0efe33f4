"""Convolution and attention on cuDNN, through its Python front end."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...core import dtypes, options
from ...core.dtypes import dtype
from ...core.shapes import Ints, span
from . import driver
from .gpu import DEFAULT_STREAM, Gpu

TYPES = {dtypes.float32: "FLOAT", dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16"}
_MOST_WORKSPACE = 1 << 30
_MOST_TIMED = 10


class Array(NamedTuple):
    dtype: dtype
    shape: Ints
    strides: Ints


class Problem(NamedTuple):
    """A method of cuDNN's graphs, with its tensors in that method's order."""

    method: str
    operands: tuple[Array, ...]
    results: tuple[Array, ...]
    settings: tuple[tuple[str, Any], ...]


def load_runtime() -> None:
    """The front end opens CUDA's runtime by its bare name, which does not find a wheel's."""
    from cuda import pathfinder  # part of the extra

    pathfinder.load_nvidia_dynamic_lib("cudart")


@functools.cache
def _handle(gpu: Gpu) -> int:
    load_runtime()
    return driver.cudnn().create_handle()


class Engine:
    """A way to solve a problem. It takes the operands, the results and a workspace."""

    def __init__(self, gpu: Gpu, graph: Any, index: int) -> None:
        self.gpu, self.graph, self.index = gpu, graph, index
        self.workspace_bytes: int = graph.get_workspace_size_plan_at_index(index)

    def __call__(self, stream: int, *addresses: int) -> None:
        handle, (*tensors, workspace) = _handle(self.gpu), addresses
        driver.cudnn().set_stream(handle, stream)
        self.graph.execute_plan_at_index(dict(enumerate(tensors, 1)), workspace, self.index, handle)


def engine_for(gpu: Gpu, problem: Problem) -> Engine | None:
    """None if cuDNN is off, or has no way that is allowed."""
    if not (options.cudnn and driver.has_cudnn()):
        return None
    barred = ["DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION"]
    if problem.operands[0].dtype is dtypes.float32 and not options.tf32_convolutions:
        barred.append("TENSOR_CORE")
    if options.deterministic:
        barred.append("NONDETERMINISTIC")
    return _chosen(gpu, problem, tuple(barred), options.benchmark)


@functools.lru_cache(maxsize=4096)
def _chosen(gpu: Gpu, problem: Problem, barred: tuple[str, ...], timed: bool) -> Engine | None:
    with gpu:
        engines = _engines(gpu, problem, barred)
        if not timed:
            return next(engines, None)
        some = [engine for _, engine in zip(range(_MOST_TIMED), engines, strict=False)]
        return min(some, key=_stopwatch(gpu, problem, some), default=None)


def _engines(gpu: Gpu, problem: Problem, barred: Sequence[str]) -> Iterator[Engine]:
    """Those that can be built, the one that cuDNN expects most of first."""
    cudnn = driver.cudnn()
    try:
        graph = _described(gpu, problem)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    except cudnn.cudnnGraphNotSupportedError:
        return
    except RuntimeError as error:  # as for attention, if CUDA 12's runtime is installed as well
        warnings.warn(f"cuDNN cannot be used for {problem.method}: {error}", stacklevel=1)
        return
    graph.deselect_numeric_notes([getattr(cudnn.numerical_note, name) for name in barred])
    graph.deselect_workspace_greater_than(_MOST_WORKSPACE)
    for index in range(graph.get_execution_plan_count()):
        with contextlib.suppress(cudnn.cudnnGraphNotSupportedError):
            graph.build_plan_at_index(index)
            yield Engine(gpu, graph, index)


def _described(gpu: Gpu, problem: Problem) -> Any:
    """A graph whose tensors are numbered from 1, the operands first."""
    cudnn = driver.cudnn()

    def type_of(array: Array) -> Any:
        return getattr(cudnn.data_type, TYPES[array.dtype])

    graph = cudnn.pygraph(
        io_data_type=type_of(problem.operands[0]),
        intermediate_data_type=cudnn.data_type.FLOAT,
        compute_data_type=cudnn.data_type.FLOAT,
        handle=_handle(gpu),
    )
    operands = [
        graph.tensor(dim=list(x.shape), stride=list(x.strides), data_type=type_of(x), uid=uid)
        for uid, x in enumerate(problem.operands, 1)
    ]
    found = getattr(graph, problem.method)(*operands, **dict(problem.settings))
    results = zip(found if isinstance(found, list) else [found], problem.results, strict=True)
    for uid, (tensor, x) in enumerate(results, len(operands) + 1):
        tensor.set_output(True)
        tensor.set_dim(list(x.shape))
        tensor.set_stride(list(x.strides))
        tensor.set_data_type(type_of(x))
        tensor.set_uid(uid)
    return graph


def _stopwatch(gpu: Gpu, problem: Problem, engines: list[Engine]) -> Callable[[Engine], float]:
    """Times an engine on zeros."""
    arrays = problem.operands + problem.results
    sizes = [span(x.shape, x.strides) * x.dtype.itemsize for x in arrays]
    sizes.append(max([each.workspace_bytes for each in engines], default=0))
    blocks = [gpu.allocate(nbytes) for nbytes in sizes]
    for block, nbytes in zip(blocks, sizes, strict=True):
        gpu.runtime.memsetAsync(block.address, 0, nbytes, DEFAULT_STREAM)

    def milliseconds(engine: Engine) -> float:
        marks = []
        for _ in range(4):  # the first run only warms up
            engine(DEFAULT_STREAM, *[block.address for block in blocks])
            marks.append(gpu.cuda.Stream.null.record())
        marks[-1].synchronize()
        return gpu.cuda.get_elapsed_time(marks[0], marks[-1])

    return milliseconds
