"""Build the API reference from the docstrings: python scripts/build_reference.py FOLDER"""

import importlib
import inspect
import sys
import warnings
from pathlib import Path

import pdoc

from rushlight import Tensor

PAGES = """
    accelerator amp autograd autograd.functional backends backends.cpu backends.cuda backends.cudnn
    compiler cuda distributed distributions distributions.constraints func linalg multiprocessing
    nn nn.attention nn.functional nn.init nn.parallel nn.utils nn.utils.parametrizations
    nn.utils.parametrize nn.utils.rnn onnx optim optim.lr_scheduler pretrained profiler
    serialization special testing train utils utils.benchmark utils.checkpoint utils.data
    utils.tensorboard vision vision.datasets vision.idx vision.models vision.transforms
    vision.transforms.functional vision.transforms.v2 vision.utils
"""


class AsWritten(str):
    """An annotation that is not evaluated. pdoc would read a method's `int` as `Tensor.int`."""

    __repr__ = str.__str__


def list_members(package, pages):
    """Without `__all__`, pdoc hides what a package imports. With it, it follows the modules."""
    members = [
        name
        for name in getattr(package, "__all__", dir(package))
        if not (name.startswith("_") or inspect.ismodule(getattr(package, name)))
    ]
    package.__all__ = members + [x for x in dir(package) if f"{package.__name__}.{x}" in pages]


def main(folder):
    pages = ["rushlight", *(f"rushlight.{page}" for page in PAGES.split())]
    for module in [importlib.import_module(name) for name in pages]:
        if hasattr(module, "__path__"):
            list_members(module, pages)
    for name, method in vars(Tensor).items():
        if name.endswith("_") and inspect.isfunction(method):
            vars(method).pop("__wrapped__", None)  # or `exp_` would get the docstring of `exp`
    pdoc.doc.safe_eval_type = lambda hint, *_: AsWritten(hint) if isinstance(hint, str) else hint
    warnings.filterwarnings("ignore", ".*type annotation")  # those of private attributes
    pdoc.render.configure(docformat="markdown", show_source=False)
    pdoc.pdoc("rushlight", output_directory=folder)
    print(f"Open {folder / 'index.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
