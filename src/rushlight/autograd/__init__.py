"""Automatic differentiation: gradients of any order, and derivatives that users write."""

from rushlight.autograd.function import Function
