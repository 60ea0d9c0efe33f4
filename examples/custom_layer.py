"""Write a layer and an activation with their own backward passes, and `fit` them, as neon does.

The layer learns its input size from the first batch. Its product is written with loops first, and
then with `addmm`. The network learns the sample of MNIST that comes with rushlight.

Expected: the products agree, `addmm` is over 100 times as fast, and validation accuracy passes 90%.
"""

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import autograd, nn, optim, train
from rushlight.utils.benchmark import measure
from rushlight.utils.data import DataLoader, TensorDataset
from rushlight.vision.idx import SAMPLE, read_split


def by_loops(x, weight, out):
    for row in range(len(x)):
        for column in range(len(weight)):
            out[row, column] = (x[row] * weight[column]).sum()
    return out


def by_addmm(x, weight, out):
    return rl.addmm(out, x, weight.T, alpha=1, beta=0, out=out)  # alpha * x @ weight.T + beta * out


class Product(autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, multiply):  # (N, inputs) and (outputs, inputs)
        ctx.save_for_backward(x, weight)
        return multiply(x, weight, out=x.new_empty(len(x), len(weight)))

    @staticmethod
    def backward(ctx, error):  # (N, outputs)
        x, weight = ctx.saved_tensors
        deltas = error @ weight if ctx.needs_input_grad[0] else None  # the first layer needs none
        return deltas, error.T @ x, None


class MyLinear(nn.LazyModule):
    def __init__(self, outputs, multiply=by_addmm):
        super().__init__()
        self.inputs, self.outputs, self.multiply = None, outputs, multiply

    def configure(self, x):
        self.inputs = x.shape[1]
        self.weight = nn.Parameter(rl.randn(self.outputs, self.inputs) * 0.01)

    def forward(self, x):
        return Product.apply(x, self.weight, self.multiply)

    def extra_repr(self):
        return f"{self.inputs} inputs, {self.outputs} outputs"


class Softmax(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        weights = (x - x.amax(1, keepdim=True)).exp()
        chances = weights / weights.sum(1, keepdim=True)
        ctx.save_for_backward(chances)
        return chances

    @staticmethod
    def backward(ctx, error):
        (chances,) = ctx.saved_tensors
        return chances * (error - (error * chances).sum(1, keepdim=True))


class MySoftmax(nn.Module):
    def forward(self, x):
        return Softmax.apply(x)


def my_affine(outputs, activation, normalize=False):
    """A compound layer: the product, batch normalisation if wanted, and an activation."""
    norm = nn.LazyBatchNorm1d() if normalize else nn.Identity()
    return nn.Sequential(MyLinear(outputs), norm, activation)


def cost(chances, labels):
    return F.nll_loss(chances.clamp(min=1e-30).log(), labels)


def digits(train):
    images, labels = read_split(SAMPLE, train=train)
    data = TensorDataset(rl.tensor(images).flatten(1) / 255, rl.tensor(labels).long())
    return DataLoader(data, batch_size=125, shuffle=train)


def compare_products(x):
    slow, fast = MyLinear(10, by_loops), MyLinear(10, by_addmm)
    expected = slow(x)
    fast.load_state_dict(slow.state_dict())
    print("products agree:", fast(x).allclose(expected, atol=1e-5))
    print("loops:", measure(lambda: slow(x), repeat=3, warmup=0))
    print("addmm:", measure(lambda: fast(x), repeat=3))


def main(epochs=10):
    rl.set_default_device("cuda" if rl.cuda.is_available() else "cpu")
    rl.manual_seed(0)
    data, valid = digits(train=True), digits(train=False)
    compare_products(next(iter(data))[0])

    model = nn.Sequential(my_affine(100, nn.ReLU(), normalize=True), my_affine(10, MySoftmax()))
    history = rl.fit(
        model,
        data,
        optimizer=optim.SGD(model.parameters(), lr=0.1, momentum=0.9),
        loss=cost,
        epochs=epochs,
        valid=valid,
        metrics=[train.accuracy],
        callbacks=[train.StopOnNaN()],
    )
    print(model)
    return history


if __name__ == "__main__":
    main()
