"""Train with gradients that are shaped like the model, as Swift for TensorFlow does.

Cross entropy is built up from its formula. Then one network learns the sample of MNIST that comes
with rushlight, by updates that get shorter each time.

Expected: the four losses agree, and accuracy rises from about 10% to over 90%.
"""

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import func, nn, optim
from rushlight.train import accuracy
from rushlight.utils.benchmark import measure
from rushlight.utils.data import DataLoader, TensorDataset
from rushlight.vision.idx import SAMPLE, read_split

BATCH, RATE = 50, 0.1


class Model(nn.Module):
    def __init__(self, inputs, hidden, classes):
        super().__init__()
        self.layer1, self.layer2 = nn.Linear(inputs, hidden), nn.Linear(hidden, classes)

    def forward(self, x):
        return self.layer2(self.layer1(x).relu())


def digits(train):
    images, labels = read_split(SAMPLE, train=train)
    return rl.tensor(images).flatten(1).float(), rl.tensor(labels).long()


def nll(log_chances, labels):
    return -log_chances[rl.arange(len(labels)), labels].mean()


def log_sum_exp(x):
    peak = x.amax(-1, keepdim=True)  # taking it out keeps exp from overflowing
    return peak + (x - peak).exp().sum(-1, keepdim=True).log()


LOSSES = {
    "log of a ratio": lambda x, y: nll((x.exp() / x.exp().sum(-1, keepdim=True)).log(), y),
    "difference of logs": lambda x, y: nll(x - x.exp().sum(-1, keepdim=True).log(), y),
    "log-sum-exp": lambda x, y: nll(x - log_sum_exp(x), y),
    "built in": F.cross_entropy,
}


@func.value_and_grad
def loss_and_gradient(model, x, y):
    return F.cross_entropy(model(x), y)


@rl.no_grad()
def update_each_parameter(model, grads):
    model.layer1.weight -= RATE * grads.layer1.weight
    model.layer1.bias -= RATE * grads.layer1.bias
    model.layer2.weight -= RATE * grads.layer2.weight
    model.layer2.bias -= RATE * grads.layer2.bias


def update_all_variables(model, grads):
    variables = func.variables(model)
    variables -= RATE * grads


def train(model, batches, optimizer, loss):
    """One epoch, for any model, data, optimizer and loss."""
    for x, y in batches:
        optimizer.update(func.grad(lambda model, x, y: loss(model(x), y))(model, x, y))


def main():
    rl.manual_seed(0)
    (x, y), (test_x, test_y) = digits(train=True), digits(train=False)
    x, test_x = (x - x.mean()) / x.std(), (test_x - x.mean()) / x.std()
    model = Model(x.shape[1], 50, y.max().item() + 1)

    scores = model(x).detach()  # (5000, 10)
    for name, loss in LOSSES.items():
        timing = measure(lambda loss=loss: loss(scores, y), repeat=100)
        print(f"{name}: loss {loss(scores, y):.4f}, {timing}")

    def report(stage):
        print(f"{stage}: {accuracy(model(test_x), test_y):.1%}")

    report("untrained")
    for update in (update_each_parameter, update_all_variables):
        for batch in rl.randperm(len(x)).split(BATCH):
            _, grads = loss_and_gradient(model, x[batch], y[batch])
            update(model, grads)
        report(update.__name__)

    optimizer = optim.SGD(model.parameters(), lr=RATE)
    for shuffle in (False, True):
        batches = DataLoader(TensorDataset(x, y), batch_size=BATCH, shuffle=shuffle)
        train(model, batches, optimizer, F.cross_entropy)
        report(f"optimizer, {shuffle=}")


if __name__ == "__main__":
    main()
