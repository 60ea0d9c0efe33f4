"""Stream each gradient into the optimizer as soon as it is ready, as Apache SINGA does.

First a network of bare operations, one of them our own, learns on which side of a line a point
lies. Then a two-branch CNN of layers learns the sample of MNIST that comes with rushlight.

Expected: the first loss falls from 0.69 to under 0.1, and the CNN gets over 90% of test digits.
"""

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import autograd, nn, optim, train
from rushlight.vision.idx import SAMPLE, read_split


class ReLU(autograd.Function):
    """An operation is a forward and a backward."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (x > 0)


def with_operations():
    points = rl.randn(400, 2)
    sides = (points[:, 1] > 0.5 * points[:, 0]).long()
    w0, b0 = rl.empty(2, 3).normal_(0, 0.1), rl.zeros(1, 3)
    w1, b1 = rl.empty(3, 2).normal_(0, 0.1), rl.zeros(1, 2)
    sgd = optim.SGD([each.requires_grad_() for each in (w0, b0, w1, b1)], lr=0.5)

    for step in range(101):
        hidden = ReLU.apply(points @ w0 + b0)  # (400, 3)
        hidden.retain_grad()  # or its gradient would be used and dropped
        loss = F.cross_entropy(hidden @ w1 + b1, sides)
        for param, grad in autograd.gradients(loss):
            sgd.update(param, grad)
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    print(f"hidden: made by {hidden.grad_fn.name()}, gradient of norm {hidden.grad.norm():.4f}")
    return loss.item()


class Branches(nn.Module):
    """A layer owns parameters, and calls operations on them."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm1 = nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)
        self.left, self.right = nn.Conv2d(32, 16, 3, padding=1), nn.Conv2d(32, 16, 3, padding=1)
        self.norm2, self.linear = nn.BatchNorm2d(32), nn.Linear(32 * 28 * 28, 10)

    def forward(self, x):  # (N, 1, 28, 28)
        x = F.max_pool2d(self.norm1(self.conv(x).relu()), 3, stride=1, padding=1)
        x = rl.cat([self.left(x), self.right(x)], dim=1)  # (N, 32, 28, 28)
        x = F.avg_pool2d(self.norm2(x.relu()), 3, stride=1, padding=1)
        return self.linear(x.flatten(1))


def digits(train):
    images, labels = read_split(SAMPLE, train=train)
    return rl.tensor(images)[:, None] / 255, rl.tensor(labels).long()


def with_layers(epochs=2):
    (x, y), (test_x, test_y) = digits(train=True), digits(train=False)
    model = Branches()
    sgd = optim.SGD(model.parameters(), lr=0.002)

    @rl.compile
    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        for param, grad in autograd.gradients(loss):
            sgd.update(param, grad)
        return loss

    for epoch in range(epochs):
        losses = [step(x[batch], y[batch]).item() for batch in rl.randperm(len(x)).split(50)]
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
    with rl.no_grad():
        accuracy = train.accuracy(model.eval()(test_x), test_y).item()
    print(f"test accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    rl.manual_seed(0)
    with_operations()
    with_layers()
