"""How each operation is said in ONNX. A composite without a rule is recorded as its own code."""

from rushlight.onnx._export.rules import (
    basics,
    elementwise,
    layers,
    lookups,
    products,
    reductions,
    windows,
)
from rushlight.onnx._export.rules.randomness import RANDOM
from rushlight.onnx._export.rules.recurrence import recurrent_layer
from rushlight.onnx._export.rules.registry import PLAIN_FORMS, Call, find
