"""Activations, norms, embeddings, attention, padding and resampling."""

from math import inf, nan

from ops.samples import given, mask, real, refused, sample, whole


def call(name, *inputs, smooth=True, twice=True, batches=True, fails=False, **settings):
    """A sample that passes its inputs and `settings` to one function of `nn.functional`."""
    shown = [
        f"{each.dtype}{list(each.shape)}" if each.values is None else each.values for each in inputs
    ]
    sample(
        f"{name} {shown} {settings}",
        lambda fw, *x: getattr(fw.nn.functional, name)(*x, **settings),
        *inputs,
        smooth=smooth,
        twice=twice,
        batches=batches,
        fails=fails,
    )


def using(name, function, *inputs, **options):
    """A sample whose function takes `nn.functional` in place of the framework."""
    sample(name, lambda fw, *x: function(fw.nn.functional, *x), *inputs, **options)


def refuse(name, *inputs, **settings):
    call(name, *inputs, fails=True, **settings)


ACTIVATIONS = {
    "relu6": {},
    "leaky_relu": {"negative_slope": 0.2},
    "threshold": {"threshold": 0.5, "value": -3},
    "hardsigmoid": {},
    "hardswish": {},
    "hardshrink": {},
    "softshrink": {"lambd": 3},
    "elu": {"alpha": 0.7},
    "selu": {},
    "celu": {"alpha": 2},
    "logsigmoid": {},
    "softplus": {"beta": 2, "threshold": 7},
    "silu": {},
    "mish": {},
    "gelu": {},
    "softsign": {},
    "tanhshrink": {},
}
CORNERS = [-3e4, -95, -3, -0.5, 0, 0.5, 3, 6, 95, 3e4]
for name, settings in [*ACTIVATIONS.items(), ("gelu", {"approximate": "tanh"})]:
    call(name, real(3, 19, low=-7, high=7), twice=name != "hardsigmoid", **settings)
    call(name, given(CORNERS), smooth=False, twice=False, **settings)
using(
    "activations keep NaN",
    lambda F, x: [getattr(F, name)(x, **settings) for name, settings in ACTIVATIONS.items()],
    given([nan], "float32"),
)
using(
    "activations in place",
    lambda F, x: [F.leaky_relu_(x * 1), F.elu_(x * 2), F.silu(x * 3, True), F.hardtanh_(x * 4)],
    real(5, 3),
)
using(
    "activations of halves",
    lambda F, x: [F.gelu(x.half()), F.silu(x.bfloat16()), F.softplus(x.half())],
    real(19, dtype="float32"),
)
call("relu6", whole(9, low=-3, high=9))
call("softplus", real())
call("glu", real(3, 4, 5), dim=-2)
call("prelu", real(2, 3, 4), real(3))
call("prelu", real(), real(1))
for name in ("softmax", "softmin", "log_softmax"):
    call(name, real(3, 4, 5), dim=-2)
refuse("gelu", real(3), approximate="erf")
refuse("silu", whole(3))
refuse("glu", real(3))
refuse("prelu", real(3), real(3))
refuse("celu", real(3), alpha=0)
refuse("softshrink", real(3), lambd=-1)

using(
    "layer_norm",
    lambda F, x, w, b: F.layer_norm(x, (19,), w, b),
    real(2, 3, 19),
    real(19),
    real(19),
)
using("rms_norm", lambda F, x, w: F.rms_norm(x, [3, 5], w), real(2, 3, 5), real(3, 5))
using("group_norm", lambda F, x, w, b: F.group_norm(x, 2, w, b), real(2, 6, 3, 4), real(6), real(6))
using(
    "group_norm after a convolution",
    lambda F, x, w: F.group_norm(F.conv2d(x, w), 2).view(2, -1),
    real(2, 3, 4, 4),
    real(4, 3, 2, 2),
)
using(
    "layer_norm of halves",
    lambda F, x, w: F.layer_norm(x.bfloat16(), (19,), w),
    real(3, 19, dtype="float32"),
    real(19, dtype="float32"),
)
call("layer_norm", real(3, 5), normalized_shape=(3, 5), eps=0.1)
call("layer_norm", real(0, 5), normalized_shape=(5,))
call("rms_norm", real(3, 5, low=-1e-3, high=1e-3), normalized_shape=(5,))
call("group_norm", real(3, 8), num_groups=2)
call("instance_norm", real(2, 3, 5))
call("local_response_norm", real(2, 5, 3, 2), size=4, alpha=0.5)


def tracked_instance_norm(F, x, weight):
    mean, var = weight.detach() * 0.5, weight.detach().abs() + 1
    return F.instance_norm(x, mean, var, weight, momentum=0.3), mean, var


using("instance_norm that tracks", tracked_instance_norm, real(2, 3, 4, 2), real(3))
refuse("layer_norm", real(3, 5), normalized_shape=(3,))
refuse("layer_norm", whole(3, 5), normalized_shape=(5,))
refuse("group_norm", real(2, 3), num_groups=2)
refuse("group_norm", real(1, 2), num_groups=2)
refuse("instance_norm", real(2, 3, 1))
refuse("instance_norm", real(2, 3, 2), use_input_stats=False)
refused(
    "layer_norm with another weight",
    lambda fw, x, w: fw.nn.functional.layer_norm(x, (5,), w),
    real(3, 5),
    real(1),
)

call("dropout", real(3, 4), p=1)
call("dropout", real(3, 4), training=False)
refuse("dropout", real(3), p=1.5)
refuse("dropout1d", real(3))
refuse("dropout2d", real(3))

call("embedding", whole(3, 7), real(5, 19))
call("embedding", whole(dtype="int32"), real(5, 3))
call("embedding", whole(0, 2), real(5, 3))
call("embedding", whole(3, 7), real(5, 4), padding_idx=-2, smooth=False)
call("embedding", whole(3, 7), real(5, 4), scale_grad_by_freq=True, smooth=False, twice=False)
using(
    "embedding with max_norm",
    lambda F, ids, w: (F.embedding(ids, table := w * 1, max_norm=3.0, norm_type=1), table),
    whole(9),
    real(7, 4),
    smooth=False,
)
call("one_hot", whole(3, 2), num_classes=6)
call("one_hot", whole(7), batches=False)
refuse("embedding", given([0, -1], "int64"), real(5, 3))
refuse("embedding", given([5], "int64"), real(5, 3))
refuse("embedding", real(2), real(5, 3))
refuse("embedding", whole(2), real(5))
refuse("embedding", whole(2), real(5, 3), padding_idx=5)
refuse("one_hot", given([1, 3], "int64"), num_classes=3)
refuse("one_hot", given([-1], "int64"))
refuse("one_hot", whole(2, dtype="int32"))

ATTENTION = "scaled_dot_product_attention"
QKV = real(2, 3, 5), real(2, 4, 5), real(2, 4, 6)
call(ATTENTION, *QKV, is_causal=True, scale=0.3)
call(ATTENTION, *QKV, real(3, 4))
call(ATTENTION, *QKV, given([[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1]], "bool"))
call(ATTENTION, *QKV, given([[0, -inf, 1, 2], [-inf] * 4, [-inf, 0, 0, 0]], "float32"), twice=False)
call(ATTENTION, *QKV, dropout_p=1.0)
call(ATTENTION, real(1, 4, 3, 5), real(1, 2, 4, 5), real(1, 2, 4, 2), enable_gqa=True)
call(ATTENTION, real(2, 3, 5), real(4, 5), real(1, 4, 2))
call(ATTENTION, real(1, 3, 5), real(1, 0, 5), real(1, 0, 2))
refuse(ATTENTION, *QKV, whole(3, 4))
refuse(ATTENTION, *QKV, mask(2, 2, 3, 4))
refuse(ATTENTION, *QKV, dropout_p=2.0)
refuse(ATTENTION, real(2, 3, 5), real(2, 4, 6), real(2, 4, 6))
refuse(ATTENTION, real(3, 3, 5), real(2, 4, 5), real(2, 4, 6), enable_gqa=True)

call("pad", real(2, 3, 4), pad=(1, 2, -1, 3), value=0.5)
call("pad", whole(4), pad=(-1, 2), value=2.7)
call("pad", real(0, 2), pad=(0, 0, 1, 1))
for mode in ("reflect", "replicate", "circular"):
    call("pad", real(2, 3, 4, 5), pad=(4, 1, 0, 2), mode=mode)
    call("pad", real(2, 5), pad=(-1, 3), mode=mode)
call("pad", real(1, 2, 2, 3), pad=(1, 0, 1, 1, 0, 1), mode="reflect")
using(
    "padding and resizing after a convolution",
    lambda F, x, w: [
        F.pad(y := F.conv2d(x, w), (1, 2)).view(2, -1),
        F.pad(y, (1, 0, 2, 1), "reflect").view(2, -1),
        F.interpolate(y, scale_factor=2).view(2, -1),
        F.interpolate(y, (4, 5), mode="bilinear").view(2, -1),
    ],
    real(2, 3, 4, 4),
    real(5, 3, 2, 2),
)
refuse("pad", real(3), pad=(1,))
refuse("pad", real(3), pad=(-4, 2))
refuse("pad", real(3), pad=(1, 1), mode="reflect")
refuse("pad", real(1, 3), pad=(3, 0), mode="reflect")
refuse("pad", real(1, 3), pad=(4, 0), mode="circular")
refuse("pad", real(1, 3), pad=(1, 1), mode="replicate", value=1.0)
refuse("pad", real(1, 3), pad=(1, 1), mode="edge")

IMAGE = real(1, 2, 7, 5)
call("interpolate", IMAGE, scale_factor=(2, 1.7))
call("interpolate", IMAGE, size=(3, 8), mode="nearest-exact")
call("interpolate", IMAGE, size=(3, 8), mode="area")
call("interpolate", whole(1, 2, 3, 4, dtype="uint8"), size=5)
call("interpolate", real(2, 2, 5), scale_factor=1.5, mode="linear")
call("interpolate", real(2, 2, 5), scale_factor=1.5, mode="linear", recompute_scale_factor=True)
call("interpolate", real(1, 1, 2, 3, 4), size=(3, 1, 4), mode="trilinear", align_corners=True)
call("interpolate", IMAGE, size=(4, 9), mode="bicubic")
call("interpolate", IMAGE, size=(9, 1), mode="bicubic", align_corners=True)
for mode in ("bilinear", "bicubic", "lanczos"):
    call("interpolate", IMAGE, size=(3, 8), mode=mode, antialias=True)
refuse("interpolate", IMAGE)
refuse("interpolate", IMAGE, size=3, scale_factor=2)
refuse("interpolate", IMAGE, size=(3,))
refuse("interpolate", IMAGE, size=0)
refuse("interpolate", IMAGE, size=3, align_corners=False)
refuse("interpolate", IMAGE, size=3, antialias=True)
refuse("interpolate", IMAGE, size=3, mode="linear")
refuse("interpolate", IMAGE, size=3, mode="lanczos")
refuse("interpolate", IMAGE, size=3, recompute_scale_factor=True)

call("unfold", real(2, 3, 6, 5), kernel_size=(3, 2), dilation=(1, 2), padding=(1, 2), stride=(2, 1))
call("unfold", real(2, 3, 3), kernel_size=2)
call("fold", real(2, 12, 12), output_size=(4, 5), kernel_size=(3, 2), padding=1, stride=(1, 2))
call("pixel_shuffle", real(2, 8, 3, 2), upscale_factor=2)
call("pixel_unshuffle", real(2, 6, 3), downscale_factor=3)
refuse("unfold", real(1, 2, 2), kernel_size=3)
refuse("fold", real(1, 4, 3), output_size=3, kernel_size=2)
refuse("pixel_shuffle", real(3, 2, 2), upscale_factor=2)
refuse("pixel_unshuffle", real(1, 3, 2), downscale_factor=2)
refuse("interpolate", real(2, 4, 5), size=(3, 3), mode="bilinear")
