"""Switches that steer the choice of kernels. `tensor.settings.set_option` changes them."""

winograd = True
"""Whether 3x3 convolutions in float32 may trade a little accuracy for fewer multiplications."""

benchmark = False
"""Whether to time the ways of doing a convolution, instead of choosing by its shapes."""

tf32_products = False
"""Whether a GPU may round float32 factors to TF32's ten bits in matrix products."""

tf32_convolutions = False
"""The same for convolutions."""

cudnn = True
"""Whether a GPU's convolutions and attention go to cuDNN, instead of their plain forms."""

deterministic = False
"""Whether cuDNN must keep to methods whose results repeat."""
