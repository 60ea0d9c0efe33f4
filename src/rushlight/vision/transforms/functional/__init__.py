"""Transforms as functions. An image is a Pillow picture or a tensor of shape `(..., C, H, W)`."""

from rushlight.vision.transforms.functional._colour import *
from rushlight.vision.transforms.functional._conversion import *
from rushlight.vision.transforms.functional._geometry import *
from rushlight.vision.transforms.functional._images import *
from rushlight.vision.transforms.functional._warping import *
