"""Transforms that turn functions into functions: gradients, Jacobians and batching."""

from rushlight.func._derivatives import grad, grad_and_value, jvp, value_and_grad, vjp
from rushlight.func._jacobians import hessian, jacfwd, jacrev
from rushlight.func._mapping import vmap
from rushlight.func._modules import functional_call, stack_module_state
from rushlight.func._variables import Variables, variables

__all__ = [
    "Variables", "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "stack_module_state", "value_and_grad", "variables", "vjp", "vmap",
]  # fmt: skip
