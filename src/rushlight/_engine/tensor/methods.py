"""Gathers the families of methods, so that type checkers and editors see them on `Tensor`."""

from .exchange import ExchangeMethods
from .history import HistoryMethods
from .ops.arithmetic import ArithmeticMethods
from .ops.comparison import ComparisonMethods
from .ops.copying import CopyingMethods
from .ops.creation import CreationMethods
from .ops.functions import FunctionMethods
from .ops.joining import JoiningMethods
from .ops.logic import LogicMethods
from .ops.lookup import LookupMethods
from .ops.products import ProductMethods
from .ops.random import RandomMethods
from .ops.reductions import ReductionMethods
from .ops.shaping import ShapingMethods
from .ops.subscripts import SubscriptMethods
from .untyped_storage import StorageMethods


class Methods(
    ArithmeticMethods,
    ComparisonMethods,
    CopyingMethods,
    CreationMethods,
    ExchangeMethods,
    FunctionMethods,
    HistoryMethods,
    JoiningMethods,
    LogicMethods,
    LookupMethods,
    ProductMethods,
    RandomMethods,
    ReductionMethods,
    ShapingMethods,
    StorageMethods,
    SubscriptMethods,
):
    pass
