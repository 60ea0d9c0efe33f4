"""The part of cuDNN's front end that rushlight uses. PyTorch computes what its graphs describe."""

import enum
import math

import numpy as np
import torch
import torch.nn.functional as F
from cuda.simulated_cupy import counts, on_host, submit

from rushlight._engine.core import dtypes, shapes
from rushlight._engine.devices.storage import array_at

data_type = enum.Enum(
    "data_type", {"FLOAT": dtypes.float32, "HALF": dtypes.float16, "BFLOAT16": dtypes.bfloat16}
)
heur_mode = enum.Enum("heur_mode", "A FALLBACK")
numerical_note = enum.Enum(
    "numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION NONDETERMINISTIC"
)
ENGINES = [  # the notes of each, and how long it takes
    ({numerical_note.DOWN_CONVERT_INPUTS}, 1),
    ({numerical_note.TENSOR_CORE}, 2),
    ({numerical_note.NONDETERMINISTIC}, 5),
    (set(), 4),
]
executed = []
"""The method and the engine of each call."""
_streams = {}


class cudnnGraphNotSupportedError(Exception):
    pass


def backend_version():
    return 91200


def create_handle():
    return len(_streams) + 1


def set_stream(handle, stream):
    _streams[handle] = stream


class tensor:
    def __init__(self, dim=None, stride=None, data_type=None, uid=None):
        self.dim, self.stride, self.data_type, self.uid, self.is_output = (
            dim,
            stride,
            data_type,
            uid,
            False,
        )

    def set_output(self, is_output):
        self.is_output = is_output

    def set_dim(self, dim):
        self.dim = dim

    def set_stride(self, stride):
        self.stride = stride

    def set_data_type(self, data_type):
        self.data_type = data_type

    def set_uid(self, uid):
        self.uid = uid

    def _at(self, addresses):
        assert not addresses[self.uid] % 16, "cuDNN takes tensors to be aligned"
        return array_at(on_host(addresses[self.uid]), self.data_type.value, self.dim, self.stride)


def _convolution(x, weight, padding, stride, dilation):
    convolve = {4: F.conv2d, 5: F.conv3d}[x.ndim]
    return convolve(x, weight, None, stride, padding, dilation, x.shape[1] // weight.shape[1])


def _weights(q, k, scale, is_causal, totals=None):
    scores = q @ k.mT * scale
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1) > 0, -math.inf)
    totals = scores.logsumexp(-1, True) if totals is None else totals
    return (scores - totals).exp(), totals


class pygraph:
    def __init__(self, io_data_type, intermediate_data_type, compute_data_type, handle):
        self._barred, self._built = set(), set()

    def tensor(self, dim, stride, data_type, uid):
        return tensor(dim, stride, data_type, uid)

    def _node(self, method, operands, results, compute):
        self._method, self._operands, self._compute = method, operands, compute
        self._results = [tensor() for _ in range(results)]
        return self._results if results > 1 else self._results[0]

    def _gradient(self, convolve, grad):
        unknown = torch.zeros(self._results[0].dim, dtype=torch.float64, requires_grad=True)
        with torch.enable_grad():
            return torch.autograd.grad(convolve(unknown), unknown, grad)

    def conv_fprop(self, image, weight, padding, stride, dilation):
        return self._node(
            "conv_fprop",
            (image, weight),
            1,
            lambda x, w: [_convolution(x, w, padding, stride, dilation)],
        )

    def conv_dgrad(self, loss, filter, padding, stride, dilation):
        def compute(grad, weight):
            return self._gradient(
                lambda x: _convolution(x, weight, padding, stride, dilation), grad
            )

        return self._node("conv_dgrad", (loss, filter), 1, compute)

    def conv_wgrad(self, image, loss, padding, stride, dilation):
        def compute(x, grad):
            return self._gradient(lambda w: _convolution(x, w, padding, stride, dilation), grad)

        return self._node("conv_wgrad", (image, loss), 1, compute)

    def sdpa(self, q, k, v, *, attn_scale, use_causal_mask, generate_stats):
        assert generate_stats is True and type(attn_scale) is float

        def compute(q, k, v):
            weights, totals = _weights(q, k, attn_scale, use_causal_mask)
            return weights @ v, totals

        return self._node("sdpa", (q, k, v), 2, compute)

    def sdpa_backward(
        self, q, k, v, o, dO, stats, *, attn_scale, use_causal_mask, use_deterministic_algorithm
    ):
        def compute(q, k, v, out, grad, totals):
            weights, _ = _weights(q, k, attn_scale, use_causal_mask, totals)
            to_scores = weights * (grad @ v.mT - (grad * out).sum(-1, True)) * attn_scale
            return to_scores @ k, to_scores.mT @ q, weights.mT @ grad

        return self._node("sdpa_backward", (q, k, v, o, dO, stats), 3, compute)

    def validate(self):
        tensors = [*self._operands, *self._results]
        assert all(each.is_output for each in self._results)
        assert len({each.uid for each in tensors}) == len(tensors)
        if self._method.startswith("conv"):
            order = shapes.channels_last_order(len(tensors[0].dim))
            assert all(tuple(x.stride) == shapes.dense_strides(x.dim, order) for x in tensors)
        else:
            assert all(len(each.dim) == 4 and each.stride[3] == 1 for each in tensors)
            if tensors[0].dim[3] > 256 or tensors[0].dim[2] == tensors[1].dim[2] == 1:
                raise cudnnGraphNotSupportedError

    def build_operation_graph(self):
        pass

    def create_execution_plans(self, modes):
        self._engines = ENGINES

    def deselect_numeric_notes(self, notes):
        self._barred = {at for at, (own, _) in enumerate(self._engines) if own & set(notes)}

    def deselect_workspace_greater_than(self, nbytes):
        pass

    def get_execution_plan_count(self):
        return len(self._engines)

    def build_plan_at_index(self, index):
        if index in self._barred:
            raise cudnnGraphNotSupportedError
        self._built.add(index)

    def get_workspace_size_plan_at_index(self, index):
        return 1000 * (index % 2)

    def execute_plan_at_index(self, tensor_to_device_buffer, workspace, index, handle=None):
        assert index in self._built
        operands, results = (
            [each._at(tensor_to_device_buffer) for each in tensors]
            for tensors in (self._operands, self._results)
        )
        scratch = array_at(
            on_host(workspace), dtypes.uint8, (self.get_workspace_size_plan_at_index(index),), (1,)
        )
        executed.append((self._method, index))

        def run():
            counts["launches"] += self._engines[index][1]
            scratch[:] = 255
            found = self._compute(*[torch.from_numpy(each.astype(np.float64)) for each in operands])
            for place, values in zip(results, found, strict=True):
                assert place.shape == values.shape
                place[...] = values.numpy()

        submit(_streams[handle], run)
