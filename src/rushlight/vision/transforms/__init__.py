"""Transforms as objects. An image is a Pillow picture or a tensor of shape `(..., C, H, W)`."""

from rushlight.vision.transforms._colour import *
from rushlight.vision.transforms._composition import *
from rushlight.vision.transforms._conversion import *
from rushlight.vision.transforms._geometry import *
from rushlight.vision.transforms._warping import *
from rushlight.vision.transforms.functional import InterpolationMode as InterpolationMode

from . import functional
