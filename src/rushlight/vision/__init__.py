"""Image data sets, transforms and models, under torchvision's names."""

from rushlight.vision import datasets, models, transforms, utils

__all__ = ["datasets", "models", "transforms", "utils"]
