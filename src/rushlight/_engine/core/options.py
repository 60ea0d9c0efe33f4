"""Switches that steer the choice of kernels. `tensor.settings.set_option` changes them."""

winograd = True
"""Whether 3x3 convolutions in float32 may trade a little accuracy for fewer multiplications."""

benchmark = False
"""Whether to time the ways of doing a convolution, instead of choosing by its shapes."""
