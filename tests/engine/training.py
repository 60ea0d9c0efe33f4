"""A small network with every common kind of layer, and its training step."""

import rushlight as rl
from rushlight import nn


def trainer(wrap=lambda step: step):
    """A function from a batch size to the loss of one more step."""
    rl.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 32, 3, groups=32),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(512, 10),
    )
    optimizer = rl.optim.Adam(model.parameters())

    @wrap
    def step(images, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return lambda batch: step(rl.randn(batch, 3, 12, 12), rl.randint(10, (batch,)))
