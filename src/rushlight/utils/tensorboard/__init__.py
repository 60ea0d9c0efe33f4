"""Writes logs for TensorBoard. Needs `pip install 'rushlight[tensorboard]'`."""

try:
    import PIL
    import tensorboard
except ImportError as error:
    raise ImportError(
        f"rushlight.utils.tensorboard needs the {error.name} package. Install it with: "
        f"pip install 'rushlight[tensorboard]'",
        name=error.name,
    ) from error

from rushlight.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
