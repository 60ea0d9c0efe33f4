"""Gathers the families of methods, so that type checkers and editors see them on `Tensor`."""

from .dlpack import DLPackMethods
from .exchange import ExchangeMethods
from .history import HistoryMethods
from .legacy import LegacyMethods
from .ops.algebra import AlgebraMethods
from .ops.arithmetic import ArithmeticMethods
from .ops.closeness import ClosenessMethods
from .ops.comparison import ComparisonMethods
from .ops.copying import CopyingMethods
from .ops.counting import CountingMethods
from .ops.creation import CreationMethods
from .ops.extremes import ExtremeMethods
from .ops.functions import FunctionMethods
from .ops.joining import JoiningMethods
from .ops.linalg.shortcuts import LinalgMethods
from .ops.logic import LogicMethods
from .ops.lookup import LookupMethods
from .ops.powers import PowerMethods
from .ops.products import ProductMethods
from .ops.queries import QueryMethods
from .ops.random import RandomMethods
from .ops.rearranging import RearrangingMethods
from .ops.reductions import ReductionMethods
from .ops.rounding import RoundingMethods
from .ops.sampling import SamplingMethods
from .ops.scans import ScanMethods
from .ops.scattering import ScatteringMethods
from .ops.shaping import ShapingMethods
from .ops.softmax import SoftmaxMethods
from .ops.sorting import SortingMethods
from .ops.special import SpecialMethods
from .ops.stacking import StackingMethods
from .ops.statistics import StatisticsMethods
from .ops.subscripts import SubscriptMethods
from .ops.triangles import TriangleMethods
from .ops.trigonometry import TrigonometryMethods
from .page_locking import PageLockingMethods
from .pickling import PicklingMethods
from .printing import PrintingMethods
from .untyped_storage import StorageMethods


class Methods(
    AlgebraMethods,
    ArithmeticMethods,
    ClosenessMethods,
    ComparisonMethods,
    CopyingMethods,
    CountingMethods,
    CreationMethods,
    DLPackMethods,
    ExchangeMethods,
    ExtremeMethods,
    FunctionMethods,
    HistoryMethods,
    JoiningMethods,
    LegacyMethods,
    LinalgMethods,
    LogicMethods,
    LookupMethods,
    PageLockingMethods,
    PicklingMethods,
    PowerMethods,
    PrintingMethods,
    ProductMethods,
    QueryMethods,
    RandomMethods,
    RearrangingMethods,
    ReductionMethods,
    RoundingMethods,
    SamplingMethods,
    ScanMethods,
    ScatteringMethods,
    ShapingMethods,
    SoftmaxMethods,
    SortingMethods,
    SpecialMethods,
    StackingMethods,
    StatisticsMethods,
    StorageMethods,
    SubscriptMethods,
    TriangleMethods,
    TrigonometryMethods,
):
    pass
