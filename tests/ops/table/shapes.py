"""Views, copies, joins, subscripts and creation."""

from ops.samples import mask, real, refused, sample, whole

X = real(2, 3, 5)
for name, function in {
    "reshape": lambda x: (
        x.reshape(5, -1),
        x.transpose(0, 2).reshape(-1),
        x.flatten(1),
        x.unflatten(0, (1, -1)),
    ),
    "squeeze": lambda x: (
        x[:1].squeeze(),
        x.unsqueeze(-1).squeeze(3),
        x.squeeze(1),
    ),
    "permute": lambda x: (x.permute(2, 0, 1), x.mT, x[0].t(), x.movedim(0, -1)),
    "expand": lambda x: (x[:, :1].expand(4, -1, 3, 5), x.sum_to_size(3, 1)),
    "slices": lambda x: (
        x[1],
        x[:, 1:, ::2],
        x[..., -1],
        x[None, 0, :, None],
        x[:, 5:],
        x.narrow(2, -3, 2),
    ),
    "diagonal": lambda x: (x.diagonal(1, 1, 2), x.diagonal(-1), x.diagonal(9)),
    "unfold": lambda x: (x.unfold(2, 3, 1), x.unfold(1, 1, 2)),
    "split": lambda x: (
        *x.split(2, 2)[::2],
        *x.chunk(2, 1),
        x.unbind(1)[2],
        *x.split([1, 4], -1),
        *x,
    ),
    "clone": lambda x: (x.clone(), x.mT.contiguous(), x.new_ones(2), x.new_full((1, 2), 3)),
}.items():
    sample(name, lambda fw, x, f=function: f(x), X)

sample(
    "as_strided",
    lambda fw, x: x.contiguous().clone().as_strided((3, 4), (2, 1), 1),
    X,
    batches=False,
)
sample(
    "cat",
    lambda fw, x, y: (
        fw.cat([x, y, x], 1),
        fw.cat([x, x.new_zeros(0)], -1),
        fw.stack([x, x * 2], 2),
    ),
    X,
    real(2, 1, 5),
)
sample("reshaping in place", lambda fw, x: (x * 2).unsqueeze_(1).transpose_(0, 2), X, batches=False)
sample("cat of many", lambda fw, x: fw.stack(list(x)), real(70, 2))
sample("cat promotes", lambda fw, x, y: fw.cat([x, y]), real(3), whole(2))
sample(
    "index lists",
    lambda fw, x: (
        x[[1, 1, 0]],
        x[:, [0, -1]],
        x[[0, 1], :, [4, 0]],
        x[:, [[0], [2]], [1, 3]],
        x[0, :, [1]],
        x[[]],
    ),
    X,
)
sample(
    "index tensors",
    lambda fw, x, i: (x[..., i], x[i % 2, 1:, i], x.index_select(2, i[0])),
    X,
    whole(4, 3),
)
sample(
    "index masks",
    lambda fw, x, m: (x[m], x[:, m[0]], x[True], m.nonzero(), *fw.where(m)),
    X,
    mask(2, 3),
    batches=False,
)
sample(
    "gather", lambda fw, x, i: (x.gather(2, i), x.gather(0, i[:, :, :2] % 2)), X, whole(2, 2, 19)
)
sample("index_add", lambda fw, x, i, y: x.index_add(2, i, y, alpha=2), X, whole(9), real(2, 3, 9))
sample(
    "index_put",
    lambda fw, x, i, y: x.index_put((i,), y, accumulate=True),
    real(5, 20),
    whole(9),
    real(9, 20),
)


def assigned(fw, x, y, m):
    x = x.clone()
    x[0, 1:] = y
    x[:, [2, 0], 1] = y[:2]
    x[1, :, ::2] *= 3
    x[..., m] = 0.5
    x[1, 0, 0] = 7
    return x


def through_views(fw, x, y):
    x = x * 1
    before, part = x.view(-1) if x.is_contiguous() else x[0], x[:, 1]
    part.mul_(y).add_(1)
    x[0].zero_()
    return x, part, before.sum()


def written_after_lookup(fw, x, i):
    x = x * 2
    found = x.index_select(2, i), x[..., i]
    return found, x.add_(1)


sample("a list of lists is a tuple", lambda fw, x: (x[[[0, 1], [1, 2]]], x[[..., 0]]), X)
sample("writes after a lookup", written_after_lookup, X, whole(3))
sample("assignment", assigned, X, real(5), mask(5))
sample("writes through views", through_views, X, real(5))
sample(
    "creation",
    lambda fw: (
        fw.zeros(2, 3),
        fw.ones(()),
        fw.full((2,), 7),
        fw.full((2,), True),
        fw.eye(3, 19),
        fw.zeros(0, 2),
    ),
)
sample(
    "arange",
    lambda fw: (
        fw.arange(37),
        fw.arange(1, 2, 0.3),
        fw.arange(9, -4, -3),
        fw.arange(0),
        fw.arange(3, dtype=fw.float64),
    ),
)
sample(
    "tensor",
    lambda fw: [
        fw.tensor(x)
        for x in (1, 2.5, [True], [[1, 2.0]], [], [fw.tensor(1), fw.tensor(2)], range(3))
    ],
)

refused("view of the wrong size", lambda fw, x: x.view(7), X)
refused("view across strides", lambda fw, x: x.mT.view(-1), X)
refused("no such dimension", lambda fw, x: x.transpose(0, 3), X)
refused("expand a real extent", lambda fw, x: x.expand(4, 3, 5), X)
refused("integer out of range", lambda fw, x: x[2], X)
refused("index out of range", lambda fw, x: x[:, [0, 3]], X)
refused("gather out of range", lambda fw, x, i: x.gather(1, i + 3), X, whole(2, 1, 5))
refused("too many indices", lambda fw, x: x[0, 0, 0, 0], X)
refused("float indices", lambda fw, x: x[x], X)
refused("mask of the wrong shape", lambda fw, x, m: x[m], X, mask(3))
refused("negative step", lambda fw, x: x[::-1], X)
refused("cat of other shapes", lambda fw, x: fw.cat([x, x[:1]], 1), X)
refused("as_strided out of bounds", lambda fw, x: x.as_strided((31,), (1,)), X)
refused("negative size", lambda fw: fw.zeros(2, -1))
refused("ragged lists", lambda fw: fw.tensor([[1], [2, 3]]))
refused("item of several", lambda fw, x: x.item(), X)

refused("a shape given twice", lambda fw, x: x.reshape(2, 3, shape=(3, 2)), real(6))
refused("a dimension given twice", lambda fw, x: fw.cat([x, x], 1, axis=0), real(2, 3))
refused("counts with a dimension", lambda fw, n: fw.repeat_interleave(n, dim=0), whole(3))
