"""Modules that are found in place of PyTorch's, and replace themselves with rushlight."""
