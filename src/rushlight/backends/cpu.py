"""Switches for the processor's kernels.

Set `winograd` to False to compute every convolution directly, which is slower and rounds less.
"""

from rushlight.backends._options import expose

winograd: bool
expose(__name__, winograd="winograd")
