"""An unpickler that runs no code, and takes time and memory in proportion to the file's size.

It is the Python unpickler, because that lets each instruction be checked before it is carried out.
"""

import pickle
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.parameter import Parameter
from rushlight.serialization._allowed import allowed_by_name
from rushlight.serialization._arrays import Arrays
from rushlight.serialization._vocabulary import IF_TRUSTED, REBUILDERS, is_torch, torch_name

_WORK_PER_BYTE, _ALLOWANCE = 8, 1 << 16
_DEEPEST_KEY = 100  # hashing a tuple recurses without a limit, and could overflow the stack
_UNUSED = ("EXT1", "EXT2", "EXT4", "INST", "OBJ", "NEXT_BUFFER", "READONLY_BUFFER")


def _encode(text: str, encoding: str) -> bytes:
    """Stand in for `codecs.encode`, pickle's way to spell bytes, which imports any named codec."""
    return text.encode("latin1")


_CONTAINERS = OrderedDict, Counter, bytearray, bytes, frozenset, set
_PLAIN_DATA = {
    "_codecs.encode": _encode,
    **{f"{cls.__module__}.{cls.__name__}": cls for cls in (*_CONTAINERS, complex)},
}


def _is_one_of(value: object, options: Iterable[object]) -> bool:
    return any(value is option for option in options)  # `in` would ask a tensor to compare itself


def _keys_of_call(function: object, args: tuple) -> Iterable[object] | None:
    """What a call will hash, or None unless it is how pickle spells plain data.

    With other arguments the same names do harm: `bytearray(10**12)`, say.
    """
    match args:
        case () if _is_one_of(function, _CONTAINERS):
            return ()
        case (list(members),) if _is_one_of(function, (set, frozenset)):
            return members
        case (dict(counts),) if function is Counter:
            return counts
        case (list(pairs),) if function is OrderedDict:  # as Python 2 wrote it
            are_pairs = all(type(pair) in (list, tuple) and len(pair) == 2 for pair in pairs)
            return [key for key, _ in pairs] if are_pairs else None
        case (tuple(extents),) if function is rl.Size:
            return () if all(type(extent) is int for extent in extents) else None
        case (str(),) | (str(), int()) if function is rl.device:
            return ()
        case (Tensor(),) | (Tensor(), bool()) if function is Parameter:
            return ()
        case (str(), str("latin1")) if function is _encode:
            return ()
        case (bytes(),) if function is bytearray:
            return ()
        case (float(), float()) if function is complex:
            return ()
    return None


class SafeUnpickler(pickle._Unpickler):
    """Takes every name from a fixed table, and every call from a fixed set of forms."""

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, stream: IO[bytes], size: int, **options: Any) -> None:
        super().__init__(stream, **options)
        allowed = allowed_by_name()
        self._trusted = list(allowed.values())
        self._trusted_types = tuple(each for each in self._trusted if isinstance(each, type))
        self._arrays = Arrays()
        self._names = _PLAIN_DATA | self._arrays.names | allowed
        self._size, self._stream, self._paid_up_to = size, stream, stream.tell()
        self._work_left = _ALLOWANCE

    def find_class(self, module: str, name: str) -> Any:
        if type(module) is not str or type(name) is not str:
            raise ValueError("it is damaged: a name is not text.")
        self._spend((len(module) + len(name)) >> 6)
        dotted = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if dotted in self._names:
            return self._names[dotted]
        if is_torch(module) and not module.startswith("torch.nn.modules."):
            return torch_name(dotted)
        raise pickle.UnpicklingError(
            f"it asks for {dotted}, but only tensors and plain data are loaded by default. If you "
            "trust the file, allow that name with serialization.safe_globals([...]), or pass "
            "weights_only=False, which lets the file run any code."
        )

    # ---- A few bytes can refer to a large object, so what is done with objects is counted

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:  # each byte that has been read pays for some
            earlier, self._paid_up_to = self._paid_up_to, self._stream.tell()
            self._work_left += _WORK_PER_BYTE * (self._paid_up_to - earlier)
        if self._work_left < 0:
            raise pickle.UnpicklingError(
                f"it copies or hashes far more data than it holds. {IF_TRUSTED}"
            )

    def _will_copy(self, values: Iterable[object]) -> None:
        for value in values:
            self._spend(1)
            if isinstance(value, str | bytes | bytearray | tuple | list | dict):
                self._spend(len(value))

    def _will_hash(self, keys: Iterable[object], depth: int = 0) -> None:
        if depth > _DEEPEST_KEY:
            raise pickle.UnpicklingError(f"it has a key that is nested too deeply. {IF_TRUSTED}")
        for key in keys:
            self._spend(1 + (sys.getsizeof(key) >> 6))
            if isinstance(key, tuple | frozenset):
                self._will_hash(key, depth + 1)

    # ---- Checks, each of which sees the stack as its instruction will

    def _check_type(self, action: str, target: object, *plain: type) -> None:
        if type(target) not in plain and (
            isinstance(target, type) or not isinstance(target, self._trusted_types)
        ):
            raise pickle.UnpicklingError(
                f"it {action} a {type(target).__name__}, which safe_globals does not list."
            )

    def _check_items(self, target: object, items: list[Any]) -> None:
        self._check_type("sets items of", target, dict, OrderedDict, Counter)
        self._will_hash(items[::2])

    def _check_members(self) -> None:
        self._check_type("adds to", self.metastack[-1][-1], set)
        self._will_hash(self.stack)

    def _check_call(self) -> None:
        function, args = self.stack[-2:]
        if type(args) is not tuple:
            raise ValueError("it is damaged: the arguments of a call are not a tuple.")
        self._will_copy(args)
        if not _is_one_of(function, (*REBUILDERS, *self._arrays.makers, *self._trusted)):
            keys = _keys_of_call(function, args)
            if keys is None:
                name = getattr(function, "__name__", type(function).__name__)
                raise pickle.UnpicklingError(f"it calls {name} in an unusual way. {IF_TRUSTED}")
            self._will_hash(keys)

    def _check_new(self, cls: object, args: object) -> None:
        if cls is str and type(args) is tuple and list(map(type, args)) == [str]:
            self._will_copy(args)  # PyTorch's version
        elif not _is_one_of(cls, self._trusted):
            raise pickle.UnpicklingError(f"it makes an object in an unusual way. {IF_TRUSTED}")

    def _refuse(self) -> None:
        raise pickle.UnpicklingError(f"it has an instruction that no checkpoint uses. {IF_TRUSTED}")

    # ---- Instructions that are replaced

    def _build(self) -> None:
        # Unchecked, BUILD could set attributes of our classes and functions, or inside a tensor.
        target, state = self.stack[-2:]
        self._will_copy([state, *state] if type(state) is tuple else [state])
        if self._arrays.awaits(target):
            self._arrays.fill(target, self.stack.pop())
            return
        self._check_type("sets the state of", target, OrderedDict)
        if type(target) is OrderedDict and (
            type(state) is not dict
            or any(type(x) is not str or x[:2] == "__" or hasattr(OrderedDict, x) for x in state)
        ):
            raise pickle.UnpicklingError(f"it replaces methods of an OrderedDict. {IF_TRUSTED}")
        self.load_build()  # type: ignore[attr-defined]

    def _bytearray(self) -> None:
        # The standard one clears as much memory as the file asks for, before it reads any.
        length = int.from_bytes(self.read(8), "little")
        if length > self._size:
            raise ValueError(f"it is cut off or damaged: it lacks {length:,} bytes.")
        self.stack.append(bytearray(self.read(length)))


_Instruction = Callable[[SafeUnpickler], None]
_CHECKS: dict[str, _Instruction] = {
    "REDUCE": SafeUnpickler._check_call,
    "NEWOBJ": lambda self: self._check_new(*self.stack[-2:]),
    "NEWOBJ_EX": lambda self: self._check_new(self.stack[-3], None),
    "APPEND": lambda self: self._check_type("appends to", self.stack[-2], list),
    "APPENDS": lambda self: self._check_type("appends to", self.metastack[-1][-1], list),
    "SETITEM": lambda self: self._check_items(self.stack[-3], self.stack[-2:]),
    "SETITEMS": lambda self: self._check_items(self.metastack[-1][-1], self.stack),
    "DICT": lambda self: self._will_hash(self.stack[::2]),
    "ADDITEMS": SafeUnpickler._check_members,
    "FROZENSET": lambda self: self._will_hash(self.stack),
    **dict.fromkeys(_UNUSED, SafeUnpickler._refuse),
}


def _checked(check: _Instruction, carry_out: _Instruction) -> _Instruction:
    def instruction(unpickler: SafeUnpickler) -> None:
        check(unpickler)
        carry_out(unpickler)

    return instruction


def _instructions() -> dict[int, Any]:
    table: dict[int, Any] = dict(pickle._Unpickler.dispatch)
    for name, check in _CHECKS.items():
        (code,) = getattr(pickle, name)
        table[code] = _checked(check, table[code])
    table[pickle.BUILD[0]] = SafeUnpickler._build
    table[pickle.BYTEARRAY8[0]] = SafeUnpickler._bytearray
    return table


SafeUnpickler.dispatch = _instructions()
