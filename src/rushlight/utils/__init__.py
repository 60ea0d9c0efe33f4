"""Tools around training."""

from rushlight.utils import data
