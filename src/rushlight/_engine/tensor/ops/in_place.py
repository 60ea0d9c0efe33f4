"""The in-place methods that are functions too."""

from .. import methods  # noqa: F401 (gives Tensor its methods)
from ..tensor import Tensor

__all__ = [
    "abs_", "acos_", "acosh_", "asin_", "asinh_", "atan_", "atanh_", "ceil_", "clamp_",
    "clamp_max_", "clamp_min_", "clip_", "cos_", "cosh_", "detach_", "erf_", "erfc_", "exp_",
    "exp2_", "expm1_", "fill_", "floor_", "frac_", "index_put_", "log_", "log10_", "log1p_",
    "log2_", "logit_", "nan_to_num_", "neg_", "reciprocal_", "relu_", "round_", "rsqrt_",
    "sigmoid_", "sin_", "sinh_", "sqrt_", "square_", "tan_", "tanh_", "trunc_", "xlogy_", "zero_",
]  # fmt: skip

abs_, acos_, acosh_ = Tensor.abs_, Tensor.acos_, Tensor.acosh_
asin_, asinh_, atan_ = Tensor.asin_, Tensor.asinh_, Tensor.atan_
atanh_, ceil_, clamp_ = Tensor.atanh_, Tensor.ceil_, Tensor.clamp_
clamp_max_, clamp_min_, clip_ = Tensor.clamp_max_, Tensor.clamp_min_, Tensor.clip_
cos_, cosh_, detach_ = Tensor.cos_, Tensor.cosh_, Tensor.detach_
erf_, erfc_, exp_ = Tensor.erf_, Tensor.erfc_, Tensor.exp_
exp2_, expm1_, fill_ = Tensor.exp2_, Tensor.expm1_, Tensor.fill_
floor_, frac_, index_put_ = Tensor.floor_, Tensor.frac_, Tensor.index_put_
log_, log10_, log1p_ = Tensor.log_, Tensor.log10_, Tensor.log1p_
log2_, logit_, nan_to_num_ = Tensor.log2_, Tensor.logit_, Tensor.nan_to_num_
neg_, reciprocal_, relu_ = Tensor.neg_, Tensor.reciprocal_, Tensor.relu_
round_, rsqrt_, sigmoid_ = Tensor.round_, Tensor.rsqrt_, Tensor.sigmoid_
sin_, sinh_, sqrt_ = Tensor.sin_, Tensor.sinh_, Tensor.sqrt_
square_, tan_, tanh_ = Tensor.square_, Tensor.tan_, Tensor.tanh_
trunc_, xlogy_, zero_ = Tensor.trunc_, Tensor.xlogy_, Tensor.zero_
