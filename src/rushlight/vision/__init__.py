"""Image data sets, transforms and models, under torchvision's names."""

from rushlight.vision import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]
