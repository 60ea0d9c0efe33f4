"""Spell out a setting for one to four axes. Custom layers import these by PyTorch's names."""

from functools import partial

from rushlight.nn.modules.arguments import per_axis

_single, _pair, _triple, _quadruple = (partial(per_axis, axes=axes) for axes in (1, 2, 3, 4))
