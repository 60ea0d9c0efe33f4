"""Arithmetic, comparisons, logic and functions of one number."""

import operator

from ops.samples import EDGES, given, mask, positive, real, refused, sample, whole

PAIRS = {
    "same": ((3, 37), (3, 37)),
    "broadcast": ((4, 1, 5), (3, 1)),
    "0-d": ((19,), ()),
    "empty": ((0, 3), (3,)),
}

for name in ("add", "sub", "mul", "div", "pow", "maximum", "minimum", "remainder", "fmod"):
    for kind, (left, right) in PAIRS.items():
        sample(
            f"{name} {kind}",
            lambda fw, x, y, f=name: getattr(fw, f)(x, y),
            positive(*left),
            positive(*right),
        )
    sample(
        f"{name} ints",
        lambda fw, x, y, f=name: getattr(fw, f)(x, y),
        whole(40, low=-9, high=9),
        whole(40, low=1, dtype="int32"),
    )
    sample(
        f"{name} edges",
        lambda fw, x, f=name: getattr(fw, f)(x[:, None], x),
        given(EDGES[:7] + [0.5, -2.5, 3.0], "float32"),
    )

for name in (
    "neg",
    "abs",
    "sign",
    "relu",
    "reciprocal",
    "sqrt",
    "rsqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "erf",
):
    domain = positive if name in ("sqrt", "rsqrt", "log", "log1p", "reciprocal") else real
    sample(name, lambda fw, x, f=name: getattr(fw, f)(x), domain(3, 37))
    sample(f"{name}_", lambda fw, x, f=name: getattr(x.clone(), f + "_")(), domain(5))
    sample(
        f"{name} edges",
        lambda fw, x, f=name: [getattr(fw, f)(y) for y in (x, x.double())],
        given(EDGES, "float32"),
    )

for name in (
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "floordiv",
    "mod",
):
    sample(
        f"operator {name}",
        lambda fw, x, y, f=name: getattr(operator, f)(x, y),
        whole(3, 21, low=-5),
        whole(21, low=1, dtype="int16"),
    )
for name in ("logical_and", "logical_or", "logical_xor"):
    sample(name, lambda fw, x, y, f=name: getattr(fw, f)(x, y), whole(20, high=2), mask(2, 20))

sample("not", lambda fw, x, m: (~x, ~m, x.logical_not()), whole(20), mask(20))
sample(
    "numbers",
    lambda fw, x: (2 - x, 3 / x, 2**x, x * 2, x.detach() // 0.7, x % 0.7, x > 1),
    positive(7),
)
sample(
    "small powers", lambda fw, x: [x**n for n in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 1.7)], positive(7)
)
sample("alpha", lambda fw, x, y: (x.add(y, alpha=0.3), x.sub(y, alpha=2)), real(2, 5), real(5))
sample(
    "rounded division",
    lambda fw, x, y: [x.div(y, rounding_mode=m) for m in ("trunc", "floor")],
    real(33),
    positive(33),
)
sample("lerp", lambda fw, x, y, w: (x.lerp(y, w), x.lerp(y, 0.9)), real(2, 5), real(5), real(2, 1))
sample(
    "addcmul, addcdiv",
    lambda fw, x, y, z: (x.addcmul(y, z, value=2), x.addcdiv(y, z, value=0.5)),
    real(2, 5),
    real(5),
    positive(2, 1),
)
sample(
    "where",
    lambda fw, m, x, y: (fw.where(m, x, y), fw.where(m, x, 0), fw.where(m, 1.0, 2)),
    mask(3, 20),
    real(20),
    real(3, 1),
)
sample(
    "masked_fill",
    lambda fw, x, m: (x.masked_fill(m, -3), x.clone().masked_fill_(m, 2)),
    real(3, 20),
    mask(20),
)
sample(
    "clamp",
    lambda fw, x, y: (x.clamp(-1, 1), x.clamp(min=0), x.clamp(max=y), x.clone().clamp_(-1, 0.5)),
    real(3, 20),
    real(20),
)
sample(
    "ties",
    lambda fw, x, y: (fw.maximum(x, y), x.clamp(0, 1), x.relu(), x.abs()),
    given([0, 1, 2]),
    given([0, 2, 2]),
    smooth=False,
)
sample(
    "augmented",
    lambda fw, x, y: operator.itruediv(operator.imul(operator.isub(x + 1, y), y), y + 5),
    real(3, 5),
    real(5),
)
sample("square in place", lambda fw, x: (lambda y: y.mul_(x))(x * 1), real(5))
sample(
    "promotion",
    lambda fw, i, u, m, h: (
        i + u,
        u + 3,
        m + m,
        m * 2,
        i / i.max(),
        i * 0.5,
        h * 3,
        h + i,
        m + h.float(),
        i.exp(),
    ),
    whole(5, low=1, dtype="int8"),
    whole(5, dtype="uint8"),
    mask(5),
    real(5, dtype="float16"),
)
sample(
    "bfloat16",
    lambda fw, x: [f(x.bfloat16()) for f in (fw.exp, fw.relu, lambda y: y * y + 0.1)],
    real(40, dtype="float32"),
)
sample(
    "conversion",
    lambda fw, x: (x.long(), x.bool(), x.half(), x.double(), x.to(fw.int16), x.abs().byte()),
    real(40, low=-9, high=9, dtype="float32"),
)
sample(
    "out",
    lambda fw, x: (fw.add(x, x, out=fw.empty(0)), fw.exp(x, out=fw.empty(5))),
    real(5, dtype="float32"),
    batches=False,
)

sample(
    "older argument orders",
    lambda fw, x, y: (x.add(2, y), x.clone().sub_(0.5, y), x.addcmul(3, y, y), x.addcdiv(3, x, y)),
    real(3),
    positive(3),
)

refused("shapes do not broadcast", lambda fw, x, y: x + y, real(2, 3), real(4))
refused("in place grows", lambda fw, x, y: x.clone().add_(y), real(3), real(2, 3))
refused("in place narrows", lambda fw, x: x.mul_(0.5), whole(3))
refused("in place on a leaf", lambda fw, x: x.add_(1), real(3))
refused("in place on expanded", lambda fw, x: x.expand(2, 3).add_(1), whole(3))
refused("integer division by zero", lambda fw, x: x // (x * 0), whole(30))
refused("text operand", lambda fw, x: x + "1", real(3))
refused("bitwise on floats", lambda fw, x: x & x, real(3))
refused("minus on bool", lambda fw, x: -x, mask(3))
refused("where on floats", lambda fw, x: fw.where(x, x, x), real(3))
refused("negative integer power", lambda fw, x: x**-1, whole(3))
refused("minus between Booleans and numbers", lambda fw, m: 1 - m, mask(3))
refused("fill beyond the type", lambda fw, x: x.half().masked_fill(x > 0, -1e9), real(3))
refused("clamp beyond the type", lambda fw, x: x.clamp(0, 300), whole(3, dtype="int8"))
refused("infinity in integers", lambda fw, x: x.clone().fill_(float("inf")), whole(3))

sample(
    "addcmul and addcdiv promote first",
    lambda fw, x, y: [f(x, y.bfloat16(), x, value=0.37) for f in (fw.addcmul, fw.addcdiv)],
    real(9, low=0.2, dtype="float32"),
    real(9, dtype="float32"),
)
sample("addcmul truncates the value", lambda fw, x: x.addcmul(x, x, value=2.5), whole(9))
sample(
    "arithmetic on two numbers",
    lambda fw: [fw.add(1, 2), fw.sub(1, 2.5), fw.mul(True, 3), fw.div(1, 2), fw.floor_divide(7, 2)],
)
sample("isclose of Booleans", lambda fw, x, y: fw.isclose(x, y), mask(9), mask(9))
sample("logspace of integers", lambda fw: fw.logspace(0, 3.7, 2, base=2, dtype=fw.int64))
refused("narrow a 0-d tensor", lambda fw, x: x.narrow(0, 0, 1), real())
refused("cov with fractional frequencies", lambda fw, x: x.cov(fweights=x), positive(4))
refused("cov with negative weights", lambda fw, x: x.cov(aweights=-x), positive(4))
sample(
    "clamp between equal and crossed bounds",
    lambda fw, x, low, high: x.clamp(low, high),
    given([0.0, 1.0, 2.0, 0.0, 2.0]),
    given([1.0, 1.0, 1.0, 3.0, 3.0]),
    given([1.0] * 5),
    smooth=False,
)
sample("masked_fill can be viewed", lambda fw, x: x.T.masked_fill(x.T > 0, 1).view(-1), real(3, 4))
sample("pow with Booleans", lambda fw, x, y: (x**y).detach(), positive(5), mask(5))
