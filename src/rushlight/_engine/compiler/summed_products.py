"""Turns a sum of shallow products into one deep one.

A weight that is used at every step of a loop gets its gradient as such a sum. Each term would
write and read the whole result for a few rows of arithmetic.
"""

from __future__ import annotations

from ..kernels.expressions import ADD, View
from ..kernels.steps import Loop, Step
from ..kernels.templates import Contraction
from .dead_code import covers_buffer
from .ordering import count_users

_LEAST_TERMS = 3


def join_summed_products(steps: list[Step]) -> list[Step]:
    if sum(isinstance(step, Contraction) for step in steps) < _LEAST_TERMS:
        return steps
    users = count_users(steps)
    terms: dict[View, list[int]] = {}  # for each sum of products, the steps that compute it
    for at, step in enumerate(steps):
        if isinstance(step, Contraction) and _is_shallow(step):
            terms[step.out] = [at]
        elif isinstance(step, Loop) and _is_sum(step):
            is_private = all(x.slot is None and users[x] == 2 for x in step.buffers_read)
            if is_private and all(view in terms for view in step.reads):
                first, second = map(terms.pop, step.reads)
                terms[step.writes[0]] = [*first, *second, at]

    replaced: dict[int, list[Step]] = {}
    for total, places in terms.items():
        products = {at: step for at in places if isinstance(step := steps[at], Contraction)}
        if len(products) >= _LEAST_TERMS:
            replaced |= {at: [] for at in places} | _joined(total, products, places[-1])
    return [each for at, step in enumerate(steps) for each in replaced.get(at, [step])]


def _is_shallow(step: Contraction) -> bool:
    """Whether its operands are smaller than its result, so that copying them pays."""
    a, out = step.a, step.out
    is_plain = (step.batch_dims, step.row_dims, len(a.shape)) == (0, 1, 2) and a.dtype is out.dtype
    is_whole = step.addend is None and covers_buffer(out)
    return is_plain and is_whole and a.traffic + step.b.traffic < out.traffic


def _is_sum(loop: Loop) -> bool:
    """Whether it adds two whole values that lie alike, and does nothing else."""
    (store, *others), nodes = loop.stores, loop.nodes
    if others or len(nodes) != 3 or len(loop.reads) != 2 or store.value.rule != ADD:
        return False
    alike = (x._replace(source=store.view.source) == store.view for x in loop.reads)
    return store.is_plain and all(alike)


def _joined(total: View, products: dict[int, Contraction], last: int) -> dict[int, list[Step]]:
    """Each term's place gets the copying of its operands, and the last addition's the product."""
    (rows, columns), depth = total.shape, sum(each.b.shape[0] for each in products.values())
    a = View.temporary(total.dtype, (rows, depth), (1, 0))
    b = View.temporary(total.dtype, (depth, columns))
    found: dict[int, list[Step]] = {last: [Contraction(a, b, None, total, 1)]}
    start = 0
    for at, each in products.items():
        count = each.b.shape[0]
        pairs = (a.narrowed(1, start, count), each.a), (b.narrowed(0, start, count), each.b)
        found[at], start = [Loop.copying(*pair) for pair in pairs], start + count
    for step in (step for steps in found.values() for step in steps):
        step.origins = products[max(products)].origins
    return found
