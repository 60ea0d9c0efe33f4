"""Rounding, trigonometry, special functions and tests on values."""

from importlib import import_module
from math import inf, nan

from ops.samples import EDGES, given, mask, positive, real, refused, sample, whole


def each_of(*names):
    return lambda fw, *tensors: [getattr(fw, name)(*tensors) for name in names]


def each_in_place(*names):
    return lambda fw, x: [getattr(x.clone(), name + "_")() for name in names]


for names, domain in [
    (("floor", "ceil", "trunc", "frac", "round"), real(21)),
    (("tan", "asin", "acos", "atan", "deg2rad", "rad2deg"), real(21, low=-0.9, high=0.9)),
    (("sinh", "cosh", "asinh", "atanh", "square", "sinc"), real(21, low=-0.9, high=0.9)),
    (("log2", "log10", "exp2", "erfc", "acosh"), real(21, low=1.1, high=3)),
    (("erfinv", "logit"), real(21, low=0.01, high=0.99)),
    (("lgamma", "digamma"), given([-2.3, -0.4, 0.1, 0.9, 1.5, 7.0, 40.0])),
]:
    title = ", ".join(names)
    sample(title, each_of(*names), domain)
    sample(f"{title} in place", each_in_place(*names), real(3, low=0, high=3, dtype="float32"))
    sample(f"{title} edges", each_of(*names), given(EDGES[:7], "float64"))

sample(
    "round",
    lambda fw, x, i: (x.round(), x.round(decimals=1), (x * 50).round(decimals=-1), i.floor()),
    given([0.5, 1.5, 2.5, -0.5, 0.26, -3.14], "float32"),
    whole(3),
)
sample("erfinv near 1", each_of("erfinv"), given([1 - 1e-15, -1 + 1e-9, 1e-200, 1.1], "float64"))
sample(
    "logarithms of powers",
    lambda fw, x: ((2**x).log2() == x, (10**x).log10() == x),
    given(range(11), "float32"),
)
sample("polygamma", lambda fw, x: (fw.polygamma(2, x), x.polygamma(3)), given([-1.3, 0.4, 12.0]))
sample("logit with eps", lambda fw, x: x.logit(0.1), given([-1, 0.05, 0.3, 0.95]))
sample(
    "functions of two",
    each_of("atan2", "hypot", "copysign", "xlogy", "logaddexp", "fmax", "fmin", "rsub"),
    real(2, 5),
    positive(5),
)
sample(
    "functions of two, edges",
    lambda fw, x: each_of("atan2", "xlogy", "logaddexp", "fmax", "isclose")(fw, x[:, None], x),
    given(EDGES[:7], "float32"),
)
sample(
    "tests on values",
    lambda fw, *tensors: [
        each_of("isnan", "isinf", "isfinite", "isposinf", "isneginf", "signbit")(fw, x)
        for x in tensors
    ],
    given(EDGES, "float32"),
    whole(3, low=-2),
)
sample(
    "nan_to_num",
    lambda fw, x: (x.nan_to_num(), fw.nan_to_num(x, 1, 2, -3), x.clone().nan_to_num_(posinf=7.0)),
    given([nan, inf, -inf, 0.5]),
    smooth=False,
)
sample(
    "closeness",
    lambda fw, x, i: (
        x.isclose(x + 0.01, rtol=0.01),
        x.isclose(x, equal_nan=True),
        i.isclose(i + 1, atol=1),
        x.allclose(x),
        x[1:].allclose(x[1:] + 1e-9),
        (i.equal(i), i.equal(i[:2]), i.equal(i + 1), x.equal(x)),
    ),
    given([nan, inf, 0.5, 3], "float32"),
    whole(3),
    batches=False,
)
sample(
    "other names",
    each_of("greater", "greater_equal", "less", "less_equal", "not_equal", "arctan2"),
    whole(5),
    whole(5),
)

refused("floor of Booleans", each_of("floor"), mask(3))
refused("isclose of two types", lambda fw, x: x.isclose(x.double()), real(3))
refused("polygamma of negative order", lambda fw, x: x.polygamma(-1), real(3))

sample(
    "the special module",
    lambda fw, x: each_of("ndtr", "expit", "gammaln")(import_module(f"{fw.__name__}.special"), x),
    positive(5),
)
sample("logaddexp with Booleans", lambda fw, x, y: fw.logaddexp(x, y).detach(), mask(5), real(5))
