"""The starting weights of the classifiers."""

from rushlight import nn


def initialise(model: nn.Module, *, small_linear: bool) -> None:
    """He initialisation by fan-out for convolutions and, if asked, small linear weights."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        elif small_linear and isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.01)
        else:
            continue
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
