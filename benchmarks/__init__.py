"""Time rushlight beside PyTorch and JAX: `python -m benchmarks --help`."""
