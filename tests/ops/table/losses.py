"""Losses other than those for classes, and the distances that some are built on."""

from math import inf, nan

from ops.samples import given, positive, real, whole
from ops.table.layers import call, refuse, using

PAIR = real(3, 7), real(3, 7)
SHARES = real(3, 7, low=0.05, high=0.95)
SIGNS = given([1, -1, -1], "int64")

for reduction in ("mean", "sum", "none"):
    call("mse_loss", *PAIR, reduction=reduction)
    call("binary_cross_entropy", SHARES, SHARES, reduction=reduction, twice=False)
for name in ("l1_loss", "mse_loss", "huber_loss"):
    using(
        f"{name} weighted",
        lambda F, x, y, w, f=name: getattr(F, f)(x, y, weight=w),
        *PAIR,
        positive(3, 7),
    )
    refuse(name, *PAIR, reduction="average")
call("l1_loss", real(), real(), size_average=False)
call("l1_loss", whole(5), whole(5), reduction="sum")
call("mse_loss", real(3, 1), real(3), reduce=False)
call("mse_loss", real(0, 3), real(0, 3), reduction="sum")
call("mse_loss", real(40, dtype="float16", low=-200, high=200), real(40, dtype="float32"))
call("smooth_l1_loss", *PAIR, beta=0.7)
call("smooth_l1_loss", *PAIR, beta=0)
call("huber_loss", *PAIR, delta=1.5, reduction="none")
call("huber_loss", given([inf, 1, 0]), given([0, 0, 0], "float32"), smooth=False, twice=False)
call("gaussian_nll_loss", *PAIR, positive(3), full=True, batches=False)
call("gaussian_nll_loss", *PAIR, real(3, 7, low=0, high=1), eps=0.5, smooth=False, batches=False)
refuse("mse_loss", whole(3), whole(3))
refuse("mse_loss", real(3), real(4))
refuse("smooth_l1_loss", *PAIR, beta=-1)
refuse("huber_loss", *PAIR, delta=0)
refuse("gaussian_nll_loss", *PAIR, real(3, 7, high=-1))
refuse("gaussian_nll_loss", *PAIR, positive(7))

using(
    "binary_cross_entropy weighted",
    lambda F, p, y, w: F.binary_cross_entropy(p, y.to(p.dtype), w.to(p.dtype)),
    SHARES,
    whole(3, 7, high=2),
    whole(7),
)
call(
    "binary_cross_entropy",
    given([0, 1, 0, 1]),
    given([1, 0, 0, 1]),
    reduction="none",
    smooth=False,
    twice=False,
)
call("binary_cross_entropy_with_logits", real(3, 7), SHARES)
call(
    "binary_cross_entropy_with_logits", given([-3e4, 95, 0, 3e4]), given([1, 0, 1, 1]), smooth=False
)
using(
    "binary_cross_entropy_with_logits weighted",
    lambda F, x, y, w, v: F.binary_cross_entropy_with_logits(
        x, y, w.to(x.dtype), reduction="none", pos_weight=v.to(x.dtype)
    ),
    real(3, 7),
    SHARES,
    whole(3, 1),
    whole(7),
)
refuse("binary_cross_entropy", given([0.5, 1.5]), given([0, 1]))
refuse("binary_cross_entropy", given([nan]), given([1]))
refuse("binary_cross_entropy", given([0.5]), given([-1]))
refuse("binary_cross_entropy", SHARES, whole(3, 7, high=2))
refuse("binary_cross_entropy_with_logits", real(3, 1), real(3))
refuse("binary_cross_entropy_with_logits", real(3), whole(3))

call("kl_div", real(3, 7), SHARES, reduction="batchmean")
call("kl_div", *PAIR, reduction="none", log_target=True)
call("kl_div", real(3), given([0, 0.25, 0.75], "float32"), reduction="sum", twice=False)
refuse("kl_div", real(3), whole(3), reduction="sum")

call("normalize", real(3, 7))
call("normalize", real(2, 3, 4), p=1, dim=(0, -1))
call("normalize", given([[0, 0], [3, 4]]), eps=0.1, twice=False)
call("cosine_similarity", real(3, 1, 7), real(4, 7), dim=-1)
call(
    "cosine_similarity", given([[0, 0], [0.01, 0]]), real(2, 1), eps=0.1, smooth=False, twice=False
)
call("pairwise_distance", real(3, 7), real(7), p=3, keepdim=True)
call("cosine_embedding_loss", *PAIR, SIGNS, margin=-0.3, reduction="none", twice=False)
call("triplet_margin_loss", *PAIR, real(3, 7), margin=2, swap=True)
call("margin_ranking_loss", real(3), real(3), SIGNS, margin=0.5)
call("hinge_embedding_loss", real(2, 3), SIGNS, reduction="sum")
using("soft_margin_loss", lambda F, x, y: F.soft_margin_loss(x, y.to(x.dtype)), real(3), SIGNS)
refuse("cosine_similarity", whole(2, 2), whole(2, 2))
refuse("cosine_embedding_loss", real(3), real(3), SIGNS)
refuse("triplet_margin_loss", real(7), *PAIR)
refuse("margin_ranking_loss", real(3, 1), real(3), SIGNS)
