"""Einstein summation, as a series of matrix products."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...core.errors import ShapeError
from ..dispatch import composite
from ..tensor import Tensor

__all__ = ["einsum"]

Label = str | int
"""A letter, or a dimension of the ellipsis as counted from its end."""
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        """With its dimensions in the order of `labels`, and extent 1 for those it lacks."""
        x = self.tensor.permute([self.labels.index(x) for x in labels if x in self.labels])
        return x[tuple(slice(None) if each in self.labels else None for each in labels)]

    def keeping(self, needed: set[Label]) -> _Term:
        x, dims = self.tensor, [at for at, each in enumerate(self.labels) if each not in needed]
        return _Term(x.sum(dims) if dims else x, [each for each in self.labels if each in needed])


def _labels(text: str, spare: int) -> list[Label]:
    match = re.fullmatch(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)", text)
    if not match:
        raise RuntimeError(f"einsum: subscripts are letters and at most one '...', not {text!r}.")
    return [*match[1], *range(-spare if match[2] else 0, 0), *match[3]]


def _term(text: str, x: Tensor) -> _Term:
    labels = _labels(text, x.ndim - len(text.replace("...", "")))
    if len(labels) != x.ndim:
        raise ShapeError(f"einsum: subscripts {text!r} do not fit a {x._layout} tensor.")
    while twice := [each for each in labels if labels.count(each) > 1]:
        first, second, *_ = (at for at, each in enumerate(labels) if each == twice[0])
        if x.shape[first] != x.shape[second]:
            raise ShapeError(f"einsum: {twice[0]!r} is repeated over unequal extents in {text!r}.")
        x = x.diagonal(0, first, second)
        labels = [each for at, each in enumerate(labels) if at not in (first, second)] + twice[:1]
    return _Term(x, labels)


def _extents(terms: Sequence[_Term]) -> dict[Label, int]:
    extents: dict[Label, int] = {}
    for x, labels in terms:
        for label, extent in zip(labels, x.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise ShapeError(
                    f"einsum: subscript {label!r} has extents {extents[label]} and {extent}."
                )
    return extents


def _output(inputs: str, given: str | None, extents: dict[Label, int]) -> list[Label]:
    if given is None:
        given = "..." + "".join(each for each in _LETTERS if inputs.count(each) == 1)
    labels = _labels(given, sum(isinstance(each, int) for each in extents))
    if len(set(labels)) != len(labels) or not set(labels) <= set(extents):
        raise RuntimeError(f"einsum: each subscript of {given!r} must occur once, and in an input.")
    return labels


def _product(a: _Term, b: _Term, needed: set[Label], extents: dict[Label, int]) -> _Term:
    a, b = a.keeping(needed | set(b.labels)), b.keeping(needed | set(a.labels))
    batch = [each for each in a.labels if each in b.labels and each in needed]
    depth = [each for each in a.labels if each not in needed]
    rows, columns = ([x for x in y.labels if x not in batch + depth] for y in (a, b))
    labels = batch + rows + columns
    if not depth:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)

    def matrices(term: _Term, *groups: list[Label]) -> Tensor:
        merged = [math.prod(extents[each] for each in group) for group in groups]
        lead = [extents[each] for each in batch]
        return term.arranged([*batch, *groups[0], *groups[1]]).reshape(*lead, *merged)

    product = matrices(a, rows, depth) @ matrices(b, depth, columns)
    return _Term(product.reshape([extents[each] for each in labels]), labels)


@composite
def _einsum(*operands: Tensor, equation: str) -> Tensor:
    inputs, arrow, given = equation.partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operands):
        raise RuntimeError(f"einsum: {equation!r} does not describe {len(operands)} operands.")
    terms = list(map(_term, texts, operands))
    extents = _extents(terms)
    output = _output(inputs, given if arrow else None, extents)
    terms = [  # a dimension of extent 1 broadcasts, as one that is not there does
        _Term(x.squeeze(), [each for each, n in zip(labels, x.shape, strict=True) if n != 1])
        for x, labels in terms
    ]

    def needed_after(pair: tuple[int, int]) -> set[Label]:
        return set(output).union(*[x.labels for at, x in enumerate(terms) if at not in pair])

    def size_of_product(pair: tuple[int, int]) -> int:
        labels = {*terms[pair[0]].labels, *terms[pair[1]].labels} & needed_after(pair)
        return math.prod(extents[each] for each in labels)

    while len(terms) > 1:
        first, second = pair = min(
            itertools.combinations(range(len(terms)), 2), key=size_of_product
        )
        terms[first] = _product(terms[first], terms[second], needed_after(pair), extents)
        del terms[second]
    return terms[0].keeping(set(output)).arranged(output)


def _spelled(sublist: Sequence[Any]) -> str:
    if any(each is not ... and not 0 <= each < len(_LETTERS) for each in sublist):
        raise ValueError(f"einsum: subscripts must be from 0 to 51, but are {sublist}.")
    return "".join("..." if each is ... else _LETTERS[each] for each in sublist)


def einsum(*args: Any) -> Tensor:
    """`einsum("ij,jk->ik", a, b)`: multiply, and sum over the subscripts that the result lacks.

    Each operand may instead be followed by a list of integer subscripts, with the result's last.
    """
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and at least one operand.")
    equation, *operands = args
    if not isinstance(equation, str):
        operands, equation = list(args[:-1:2]), ",".join(map(_spelled, args[1::2]))
        equation += "->" + _spelled(args[-1]) if len(args) % 2 else ""
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = list(operands[0])
    if not all(isinstance(each, Tensor) for each in operands):
        raise TypeError("einsum: each operand must be a Tensor.")
    run = _einsum if len(operands) > 1 else _einsum.forward  # which gives a view if it can
    return run(*operands, equation=equation.replace(" ", ""))
