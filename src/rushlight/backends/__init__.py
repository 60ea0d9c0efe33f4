"""Switches for the choice of kernels, and probes for the libraries that PyTorch can use."""

from rushlight.backends import cpu, cuda, cudnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mps"]
