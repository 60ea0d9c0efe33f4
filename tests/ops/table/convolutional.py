"""Convolution, pooling, batch norm, linear layers and classification losses."""

from ops.samples import given, positive, real, refused, sample, whole


def functional(name, *inputs, **settings):
    label = f"{name} {[each.shape for each in inputs]} {settings}"
    sample(label, lambda fw, *x: getattr(fw.nn.functional, name)(*x, **settings), *inputs)


def conv(x, weight, name="conv", **settings):
    outputs = weight[0] if name == "conv" else weight[1] * settings.get("groups", 1)
    functional(
        f"{name}{len(weight) - 2}d",
        real(*x),
        real(*weight, low=-0.5, high=0.5),
        real(outputs),
        **settings,
    )


conv((2, 3, 9, 8), (5, 3, 3, 3), padding=1)
conv((3, 7, 6), (20, 3, 3, 2))
conv((2, 17, 9, 8), (70, 17, 3, 3), stride=2, padding=(1, 2))
conv((2, 5, 7, 7), (6, 5, 1, 1))
conv((2, 5, 7, 8), (6, 5, 1, 1), stride=2)
conv((1, 4, 13, 12), (3, 4, 3, 4), stride=(2, 3), dilation=2, padding=3)
conv((1, 2, 6, 7), (3, 2, 3, 5), padding="same", dilation=(2, 1))
conv((2, 6, 7, 7), (9, 2, 3, 3), groups=3, padding=1)
conv((2, 19, 7, 9), (19, 1, 3, 3), groups=19, padding=1)
conv((2, 19, 8, 9), (19, 1, 3, 3), groups=19, padding=1, stride=2)
conv((1, 3, 9, 9), (3, 1, 8, 7), groups=3, padding=3)
conv((2, 3, 6, 6), (6, 1, 3, 3), groups=3)
conv((0, 3, 6, 6), (4, 3, 3, 3))
conv((2, 3, 21), (4, 3, 5), stride=3, padding=6)
conv((1, 2, 5, 6, 7), (3, 2, 3, 2, 3), stride=(1, 2, 1), padding=1)
conv((3, 40, 13, 10), (36, 40, 3, 3), padding=1)
conv((2, 32, 9, 15), (33, 32, 3, 3))
conv((2, 4, 5, 6), (4, 3, 2, 2), "conv_transpose", stride=2)
conv((2, 4, 5, 4), (4, 3, 3, 4), "conv_transpose", stride=2, padding=1, output_padding=1, groups=2)
conv((2, 3, 7), (3, 2, 3), "conv_transpose", dilation=3, output_padding=2, stride=2)
conv((1, 2, 3, 3, 2), (2, 2, 2, 3, 1), "conv_transpose", stride=2)

conv((3, 20, 1, 1), (20, 18, 4, 4), "conv_transpose")
conv((2, 40, 6, 5), (40, 3, 4, 4), "conv_transpose", stride=2, padding=1, output_padding=1)

for name in ("max_pool2d", "avg_pool2d"):
    functional(name, real(2, 19, 7, 8), kernel_size=2)
    functional(name, real(2, 3, 7, 8), kernel_size=3, stride=1, padding=1)
    functional(name, real(3, 8, 9), kernel_size=(3, 2), stride=2, padding=1, ceil_mode=True)
    functional(name, real(1, 2, 12, 13), kernel_size=8, stride=3, padding=2)
    functional(name, real(1, 2, 9, 9), kernel_size=2, stride=3)
functional(
    "max_pool2d",
    real(2, 3, 9, 9),
    kernel_size=3,
    stride=2,
    padding=1,
    dilation=2,
    return_indices=True,
)
functional(
    "avg_pool2d", real(2, 3, 6, 7), kernel_size=3, stride=2, padding=1, count_include_pad=False
)
functional("avg_pool2d", real(2, 3, 6, 7), kernel_size=2, divisor_override=3)
for name in ("max_pool", "avg_pool"):
    functional(f"{name}1d", real(2, 3, 11), kernel_size=3, stride=2)
    functional(f"{name}3d", real(1, 2, 5, 6, 7), kernel_size=2, stride=(1, 2, 2))
for size in (1, (3, None), (4, 5)):
    functional("adaptive_avg_pool2d", real(2, 3, 6, 7), output_size=size)
    functional("adaptive_max_pool2d", real(2, 3, 6, 7), output_size=size, return_indices=True)
sample(
    "max_pool with ties",
    lambda fw, x: fw.nn.functional.max_pool2d(x.relu() + x * 0, 3, 1, 1),
    real(1, 2, 6, 6, high=0.5),
    smooth=False,
)


def batch_norm(training):
    def function(fw, x, weight, bias):
        mean, var = weight.detach() * 0.5, weight.detach().abs() + 1
        return fw.nn.functional.batch_norm(x, mean, var, weight, bias, training), mean, var

    return function


for shape in ((6, 5), (3, 19, 4, 5)):
    inputs = real(*shape), real(shape[1]), real(shape[1])
    sample(f"batch_norm {shape}", batch_norm(True), *inputs)
    sample(f"batch_norm {shape} in evaluation", batch_norm(False), *inputs, smooth=False)
functional("batch_norm", real(4, 3, 5), running_mean=None, running_var=None, training=True)


sample(
    "batch_norm of a transposed input is contiguous",
    lambda fw, x: fw.nn.functional.batch_norm(x.mT, None, None, training=True).view(2, -1),
    real(2, 3, 4),
)


def small_network(fw, x, first, second):
    F = fw.nn.functional
    y = F.relu(F.batch_norm(F.conv2d(x, first, padding=1), None, None, training=True), inplace=True)
    y = fw.cat((F.conv2d(y, second), y[:, :3] * 2), 1)
    return F.avg_pool2d(y, 2).reshape(len(x), -1), y.mean((2, 3)), y[0, 1]


sample("small network", small_network, real(3, 2, 6, 6), real(5, 2, 3, 3), real(4, 5, 1, 1))

functional("linear", real(2, 3, 7), real(20, 7), real(20))
functional("linear", real(7), real(3, 7))
functional("linear", real(0, 7), real(3, 7), real(3))
for name in ("cross_entropy", "nll_loss"):
    for reduction in ("mean", "sum", "none"):
        functional(name, real(9, 21), whole(9), reduction=reduction, ignore_index=2)
    functional(name, real(2, 5, 3), whole(2, 3))
    functional(name, real(5), whole())
    sample(
        f"{name} weighted",
        lambda fw, x, y, w, f=name: getattr(fw.nn.functional, f)(x, y, w.detach()),
        real(9, 5),
        whole(9),
        positive(5),
        smooth=False,
    )
functional("cross_entropy", real(9, 5), whole(9), label_smoothing=0.2, ignore_index=1)
functional("cross_entropy", real(4, 5, 3), positive(4, 5, 3), label_smoothing=0.1)
functional(
    "cross_entropy", given([[1e4, -1e4, 0], [-3e4, -3e4, -3e4]], "float32"), given([1, 0], "int64")
)

refused(
    "conv channels",
    lambda fw, x, w: fw.nn.functional.conv2d(x, w),
    real(1, 2, 5, 5),
    real(1, 3, 3, 3),
)
refused(
    "conv kernel too large",
    lambda fw, x, w: fw.nn.functional.conv2d(x, w),
    real(1, 2, 2, 5),
    real(1, 2, 3, 3),
)
refused(
    "conv stride 0",
    lambda fw, x, w: fw.nn.functional.conv2d(x, w, stride=0),
    real(1, 2, 5, 5),
    real(1, 2, 3, 3),
)
refused(
    "conv types",
    lambda fw, x, w: fw.nn.functional.conv2d(x.double(), w),
    real(1, 2, 5, 5),
    real(1, 2, 3, 3),
)
refused(
    "pool padding", lambda fw, x: fw.nn.functional.max_pool2d(x, 2, padding=2), real(1, 2, 5, 5)
)
refused("linear features", lambda fw, x, w: fw.nn.functional.linear(x, w), real(2, 3), real(3, 4))
refused(
    "label out of range",
    lambda fw, x, y: fw.nn.functional.cross_entropy(x, y + 5),
    real(3, 5),
    whole(3),
)
refused(
    "labels of another batch",
    lambda fw, x, y: fw.nn.functional.cross_entropy(x, y),
    real(3, 5),
    whole(2),
)
refused(
    "batch_norm of one value",
    lambda fw, x: fw.nn.functional.batch_norm(x, None, None, training=True),
    real(1, 3),
)
