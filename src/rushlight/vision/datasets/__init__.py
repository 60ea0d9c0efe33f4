"""Data sets of labelled images."""

from rushlight.vision.datasets.folder import DatasetFolder, ImageFolder
from rushlight.vision.datasets.vision import VisionDataset

__all__ = ["DatasetFolder", "ImageFolder", "VisionDataset"]
