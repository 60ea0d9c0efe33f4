"""The lookup table from token numbers to vectors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Self

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.arguments import Device, DType, new_parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Module):
    """Look up a learned vector for each index. `(*)` in, `(*, embedding_dim)` out.

    The row `padding_idx` starts at zero and gets no gradient. With `max_norm`, rows that are
    looked up are first shrunk to that norm, in place.
    """

    _shown_unless: ClassVar[Mapping[str, object]] = {
        "padding_idx": None,
        "max_norm": None,
        "norm_type": 2,
        "scale_grad_by_freq": False,
        "sparse": False,
    }

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(
                f"Embedding: padding_idx={padding_idx} is outside a table of {num_embeddings} rows"
            )
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        shape = (num_embeddings, embedding_dim)
        if _weight is None:
            self.weight = new_parameter(shape, device, dtype)
            self.weight.requires_grad_(not _freeze)
            self.reset_parameters()
        elif _weight.shape == shape:
            self.weight = Parameter(_weight, requires_grad=not _freeze)
        else:
            raise AssertionError(f"Embedding: the table is {tuple(_weight.shape)}, not {shape}")

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Wrap an existing table, which is not trained unless `freeze=False`."""
        if embeddings.ndim != 2:
            raise AssertionError(f"Embedding: the table is {tuple(embeddings.shape)}, not a matrix")
        rows, width = embeddings.shape
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
        return cls(rows, width, *options, _weight=embeddings, _freeze=freeze)

    def reset_parameters(self) -> None:
        """Draw new vectors from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def forward(self, input: Tensor) -> Tensor:
        options = (self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return F.embedding(input, self.weight, *options, self.sparse)

    def extra_repr(self) -> str:
        sizes, options = f"{self.num_embeddings}, {self.embedding_dim}", super().extra_repr()
        return f"{sizes}, {options}" if options else sizes
