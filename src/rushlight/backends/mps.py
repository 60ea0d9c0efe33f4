"""The probes that scripts call for Apple GPUs, which rushlight does not use."""


def is_available() -> bool:
    """Whether tensors can be put on an Apple GPU."""
    return False


def is_built() -> bool:
    """Whether this version supports Apple GPUs."""
    return False
