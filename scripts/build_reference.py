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


def adopt_members(listed):
    """Have a class show what it gets from bases that no page lists, such as `Module`'s parts."""

    def own_members(doc):
        bases = doc.obj.__mro__[1:]
        elsewhere = {each for base in bases if base in listed for each in base.__mro__}
        homes = {
            (each.__module__, each.__qualname__)
            for each in bases
            if each not in elsewhere and each.__module__.startswith("rushlight")
        }
        homes |= {(doc.modulename, doc.qualname), doc.taken_from}
        return [x for x in doc.members.values() if x.name == "__init__" or home_of(x) in homes]

    def home_of(member):
        module, name = member.taken_from
        return module, name.rpartition(".")[0]

    pdoc.doc.Class.own_members = property(own_members)


def main(folder):
    pages = ["rushlight", *(f"rushlight.{page}" for page in PAGES.split())]
    modules = [importlib.import_module(name) for name in pages]
    for module in modules:
        if hasattr(module, "__path__"):
            list_members(module, pages)
    adopt_members({x for module in modules for x in vars(module).values() if inspect.isclass(x)})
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
