"""Checks a model's parts against ONNX's schemas and our table, and lists all that is lacking."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from rushlight._engine.core.dtypes import dtype as DType
from rushlight.onnx._import.graph import Port
from rushlight.onnx._import.table import NEWEST_OPSET, Operator, find
from rushlight.onnx._library import DTYPES, library

OWN_DOMAIN = ("", "ai.onnx")
RESOLVED_AT_LOAD = ("Constant", "Identity")


class Attribute(NamedTuple):
    type: int
    value: Any


Attributes = dict[str, Attribute]


class Support:
    """Damage raises at once. What is sound but not supported is noted, to be named together."""

    def __init__(self) -> None:
        self.onnx = library()
        self.refused: dict[str, set[str]] = {}

    def refuse(self, kind: str, what: object) -> None:
        self.refused.setdefault(kind, set()).add(str(what))

    def opset(self, imports: Any) -> int:
        opset = max([each.version for each in imports if each.domain in OWN_DOMAIN], default=1)
        if opset > max(NEWEST_OPSET, self.onnx.defs.onnx_opset_version()):
            self.refuse("opset", f"{opset} (the newest is {NEWEST_OPSET})")
        return opset

    def accepts(self, node: Any, opset: int, attributes: Attributes, label: str) -> bool:
        """Whether a `NodeProto` is a sound use of an operator that we have."""
        kind, defs = node.op_type, self.onnx.defs
        if node.domain not in OWN_DOMAIN:
            self.refuse("operators", f"{node.domain}.{kind}")
            return False
        if not (find(kind, NEWEST_OPSET) or kind in RESOLVED_AT_LOAD):
            self.refuse("operators", kind)
            return False
        is_known = defs.has(kind, opset) and (find(kind, opset) or kind in RESOLVED_AT_LOAD)
        if not is_known or (schema := defs.get_schema(kind, opset)).since_version > NEWEST_OPSET:
            self.refuse("operators", f"{kind} of opset {opset}")
            return False
        required = [each.option == each.option.Single for each in schema.inputs]
        if not (
            schema.min_input <= len(node.input) <= schema.max_input
            and schema.min_output <= len(node.output) <= schema.max_output
            and all(itertools.compress(node.input, required))
        ):
            raise ValueError(f"the {label} has the wrong number of inputs or outputs")
        for name, each in schema.attributes.items():
            if attributes[name].type != int(each.type) if name in attributes else each.required:
                raise ValueError(f"the {label} lacks an attribute {name!r} of the right type")
        for name in (unknown := attributes.keys() - schema.attributes.keys()):
            self.refuse("attributes", f"{kind}'s {name}")
        return not unknown

    def keywords(self, operator: Operator, attributes: Attributes) -> dict[str, Any]:
        """The attributes as the operator's function takes them."""
        keywords = dict(operator.defaults)
        for name, (_, value) in attributes.items():
            keywords[name], items = value, value if isinstance(value, tuple) else (value,)
            if name not in operator.hints:
                self.refuse("attributes", f"{operator.name}'s {name}")
            elif operator.is_dtype(name):
                del keywords[name]
                if value:  # zero leaves the choice open
                    keywords[name] = self.dtype(value)
            elif name == "kernel_shape" and "Conv" in operator.name and len(value) > 3:
                self.refuse("attributes", f"{operator.name}'s {name} of {len(value)} dimensions")
            elif (choices := operator.choices(name)) and not set(items) <= set(choices):
                self.refuse("attributes", f"{operator.name}'s {name}={value!r}")
        return keywords

    def dtype(self, number: int) -> DType | None:
        if number and number not in DTYPES:
            names = {value: name for name, value in self.onnx.TensorProto.DataType.items()}
            self.refuse("dtypes", names.get(number, f"number {number}").lower())
        return DTYPES.get(number)

    def port(self, name: str, of: Any) -> Port:
        """A value whose type is a `TypeProto`."""
        match of.WhichOneof("value"):
            case "tensor_type":
                of = of.tensor_type
                shape = tuple(map(_extent, of.shape.dim)) if of.HasField("shape") else None
                return Port(name, self.dtype(of.elem_type), shape)
            case "sequence_type":
                return self.port(name, of.sequence_type.elem_type)._replace(is_sequence=True)
            case "optional_type":
                return self.port(name, of.optional_type.elem_type)._replace(is_optional=True)
            case str(other):
                self.refuse("dtypes", other.removesuffix("_type"))
        return Port(name, None, None)


def _extent(dim: Any) -> int | str | None:
    """Some writers mark an extent that varies with 0 or -1."""
    return dim.dim_value if dim.dim_value > 0 else dim.dim_param or None
