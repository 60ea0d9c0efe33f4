"""Makes rushlight answer to the names `torch` and `torchvision`."""

import os

PATH = os.path.join(os.path.dirname(__file__), "path")
"""With this folder on `sys.path`, ahead of PyTorch, importing either name gives rushlight."""
