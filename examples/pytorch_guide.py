"""A tour of PyTorch's way of working. Only the imports would differ in PyTorch.

    python examples/pytorch_guide.py

Expected: the hand-written descent finds the weights 2 and -3, the digit classifier gets about 94%
right, its reloaded copy agrees with it, and the LSTM's packed batch has 9 steps.
"""

import tempfile
from pathlib import Path

import numpy as np

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn, optim
from rushlight.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from rushlight.utils.data import DataLoader, Dataset
from rushlight.vision.idx import SAMPLE, read_split

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def descend_by_hand():
    """Tensors, autograd and updates, with no module and no optimizer."""
    x = torch.from_numpy(np.random.default_rng(0).standard_normal((32, 2))).float().to(device)
    y = x @ torch.tensor([2.0, -3.0], device=device)
    weights = torch.zeros(2, device=device, requires_grad=True)
    for _ in range(100):
        for half in (slice(0, 16), slice(16, 32)):  # gradients add up until they are zeroed
            F.mse_loss(x[half] @ weights, y[half]).backward()
        with torch.no_grad():  # the update is no part of the graph
            weights -= 0.05 * weights.grad
            weights.grad.zero_()
    return weights.detach().cpu().numpy()


class Rectify(torch.autograd.Function):
    """A function has no state, and may bring its own backward pass."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * (x > 0)


class Classifier(nn.Module):
    """A module owns parameters and other modules. (N, 1, 28, 28) in, (N, 10) out."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList([nn.Conv2d(1, 16, 5, stride=2), nn.Conv2d(16, 32, 5, stride=2)])
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(32 * 4 * 4, 10))

    def forward(self, x):
        for conv in self.convs:
            x = Rectify.apply(conv(x))
        return self.head(x)


def initialise(module):
    if isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight)
        nn.init.zeros_(module.bias)


class Digits(Dataset):
    def __init__(self, train):
        self.images, self.labels = read_split(SAMPLE, train=train)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.from_numpy(self.images[index, None] / np.float32(255)), int(self.labels[index])


def train(epochs=2):
    model = Classifier().apply(initialise).to(device)
    model.convs[0].requires_grad_(False)  # a frozen layer gets no gradient
    groups = [
        {"params": model.convs[1].parameters(), "lr": 0.1},
        {"params": model.head.parameters()},
    ]
    optimizer = optim.SGD(groups, lr=0.05, momentum=0.9)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.3)
    criterion = nn.CrossEntropyLoss()

    @torch.compile  # optional, and what takes the place of `jit`
    def step(images, labels):
        optimizer.zero_grad()
        criterion(model(images), labels).backward()
        optimizer.step()

    model.train()
    for _ in range(epochs):
        for images, labels in DataLoader(Digits(train=True), 50, shuffle=True):
            step(images.to(device), labels.to(device))
        scheduler.step()
    return model


@torch.no_grad()  # what `volatile` used to say
def accuracy(model):
    model.eval()
    batches = DataLoader(Digits(train=False), 250)
    hits = [model(images.to(device)).argmax(1).cpu() == labels for images, labels in batches]
    return torch.cat(hits).float().mean().item()


def reloaded(model):
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.state_dict(), path := Path(folder, "model.pt"))
        copy = Classifier().to(device)
        copy.load_state_dict(torch.load(path))
    return copy


def read_sequences():
    """Sequences of different lengths share a batch, and the padding is never computed."""
    lengths = [4, 3, 2]
    padded = pad_sequence([torch.randn(length, 5) for length in lengths])  # (4, 3, 5)
    outputs, _ = nn.LSTM(5, 8)(pack_padded_sequence(padded, lengths))
    return len(outputs.data), tuple(pad_packed_sequence(outputs)[0].shape)


def main():
    torch.manual_seed(0)
    print("Weights by hand: {:.2f} and {:.2f}".format(*descend_by_hand()))
    model = train()
    print(f"Test accuracy: {accuracy(model):.1%}, and reloaded {accuracy(reloaded(model)):.1%}")
    print("Packed steps: {}, padded again to {}".format(*read_sequences()))


if __name__ == "__main__":
    main()
