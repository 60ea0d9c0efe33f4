"""Tensors, dispatch and automatic differentiation."""
