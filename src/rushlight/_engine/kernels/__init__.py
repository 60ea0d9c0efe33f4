"""The kernel language, the steps that kernels implement, and the way to machine code."""
