"""`LazyArray`: looks like an array, and records what is done to it."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gufunc.buffers.operand import NUMBERS, WEAK, describe
from gufunc.calls.call import packed
from gufunc.calls.carriers import memory_order
from gufunc.calls.keywords import boolean
from gufunc.fusion import aliases, strides, trace
from gufunc.fusion.aliases import Alias
from gufunc.fusion.executable import source_node
from gufunc.fusion.graph import Node
from gufunc.fusion.prepared import Prepared, planned
from gufunc.fusion.sources import plain_view, snapshot
from gufunc.fusion.trace import Step
from gufunc.ufunc import GeneralizedUFunc

_OPERANDS = {np.where: 3, np.clip: 3}  # how many of the first arguments are arrays; one for any other function
_QUESTIONS = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}


def _method(function: Callable[..., Any]) -> Callable[..., LazyArray]:
    def method(self: LazyArray, *args: Any, **keywords: Any) -> LazyArray:
        return self.__array_function__(function, (), (self, *args), keywords)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


class LazyArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that has not been computed. `gufunc.lazy` makes one."""

    __slots__ = ("_alias",)
    __array_priority__ = 1000  # so that other libraries' operators leave the work to this class

    def __init__(self, alias: Alias) -> None:
        self._alias = alias

    @property
    def _node(self) -> Node:
        return self._alias.path[-1].node

    @property
    def shape(self) -> tuple[int, ...]:
        trace.observed().reads_shapes = True
        return self._node.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return self._node.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def compute(self, *, target: str = "auto") -> Any:
        """The value, from the arrays as they are now, as an array of their library."""
        return prepare(self, target=target).run()

    def explain(self, *, target: str = "auto", source: bool = True) -> str:
        """The kernels that `compute` runs, what went into each, and the reason for each split.

        `source=False` leaves out their code, and does not compile it.
        """
        trace.observed().trapped = True
        executable, _ = planned(*trace.linearise([self._alias.read()]), target)
        return executable.explain(boolean("source", source))

    astype, clip, round = _method(np.astype), _method(np.clip), _method(np.round)
    sum, mean, min, max = _method(np.sum), _method(np.mean), _method(np.min), _method(np.max)
    broadcast_to, swapaxes = _method(np.broadcast_to), _method(np.swapaxes)
    T, real, imag = (property(_method(function)) for function in (np.transpose, np.real, np.imag))

    def transpose(self, *axes: Any) -> LazyArray:
        return _call(np.transpose, self, _known(axes[0] if len(axes) == 1 else axes or None))

    def reshape(self, shape: Any, /, *more: int) -> LazyArray:
        return _call(np.reshape, self, _known((shape, *more) if more else shape))

    def ravel(self) -> LazyArray:
        trace.observed().reshapes = True
        return (self if strides.is_dense(self._alias.operand) else self.copy()).reshape(-1)

    def conj(self) -> LazyArray:
        return _call(np.conjugate, self) if self.dtype.kind == "c" else self

    def copy(self) -> LazyArray:
        return type(self)(self._alias.copy())

    def __copy__(self, memo: Any = None) -> LazyArray:
        operand = self._alias.operand
        return type(self)(self._alias.copy(strides.in_order(operand, memory_order(operand))))

    __deepcopy__ = __copy__

    def __getitem__(self, index: Any) -> LazyArray:
        return _call(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        """Views see the new values. What was computed before keeps the old ones."""
        self._alias.assign(*_aliases((index, _operand(value))))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a LazyArray with no dimensions")
        return self.shape[0]

    def __iter__(self) -> Iterator[LazyArray]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"LazyArray(shape={self._node.shape}, dtype={self.dtype})"

    def __bool__(self) -> bool:
        raise TypeError(
            "a LazyArray has no value yet, so Python's `if`, `while`, `and`, `or` and `not` cannot test it; "
            f"use np.where, or {self._remedy}"
        )

    def _refuse(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"a LazyArray has no value yet, so it cannot become a number or an array; {self._remedy}")

    __array__ = __int__ = __float__ = __complex__ = __index__ = _refuse
    _remedy = "call compute() first"

    def __getattr__(self, name: str) -> Any:
        known = not name.startswith("_") and hasattr(np.ndarray, name)
        hint = f": it is not supported; {self._remedy}" if known else ""
        raise AttributeError(f"a LazyArray has no attribute {name!r}{hint}")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or not isinstance(ufunc, np.ufunc | GeneralizedUFunc):
            raise _unsupported(name if method == "__call__" else f"{name}.{method}")
        if isinstance(ufunc, GeneralizedUFunc):
            return _call_kernel(ufunc, inputs, keywords if "out" in keywords else _known(keywords))
        if unknown := keywords.keys() - {"out", "dtype"}:
            raise _unsupported(f"{name} with {min(unknown)}=")
        outs = keywords.pop("out", None)
        result = _call(ufunc, *map(_operand, inputs), **keywords)
        return result if outs is None else _stored(name, result, outs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if function in _QUESTIONS and len(args) == 1 and not keywords:
            return getattr(self, _QUESTIONS[function])
        if function not in trace.BUILDERS:
            raise _unsupported(function.__name__)
        keywords = {name: value for name, value in keywords.items() if name != "out" or value is not None}
        try:
            inspect.signature(trace.BUILDERS[function]).bind(*args, **keywords)
        except TypeError as error:
            raise _unsupported(f"this call of {function.__name__} ({error})") from None
        if function is np.concatenate:
            return _call(function, list(map(_operand, args[0])), *_known(args[1:]), **_known(keywords))
        count = _OPERANDS.get(function, 1)
        named = {name: (_operand if function is np.clip else _known)(value) for name, value in keywords.items()}
        return _call(function, *map(_operand, args[:count]), *_known(args[count:]), **named)


class LazyNumber(LazyArray):
    """A Python number that a fused function is given. It stays weak under Python's operators."""

    __slots__ = ()
    _remedy = "pass the number by keyword, which makes it a constant of the trace"


def _weak(function: Callable[..., Any], name: str) -> Callable[..., LazyArray]:
    def method(self: LazyNumber, *other: Any) -> LazyArray:
        if not all(type(each) in (*WEAK, LazyNumber) for each in other):
            return getattr(LazyArray, name)(self, *other)
        reflected = name != f"__{function.__name__}__"
        return _call(trace.on_numbers, function, *((*other, self) if reflected else (self, *other)))

    return method


for _name in "add sub mul truediv floordiv mod pow".split():
    for _spelling in f"__{_name}__", f"__r{_name}__":
        setattr(LazyNumber, _spelling, _weak(getattr(operator, _name), _spelling))
    setattr(LazyNumber, f"__i{_name}__", getattr(LazyNumber, f"__{_name}__"))
for _name in "neg pos abs".split():
    setattr(LazyNumber, f"__{_name}__", _weak(getattr(operator, _name), f"__{_name}__"))


class Trap:
    """Stands for something that leads to a captured array while a function is traced. It can only be an operand."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def _spring(self, *args: Any, **keywords: Any) -> Any:
        trace.observed().trapped = True
        raise TypeError(f"a {type(self._value).__name__} that a fused function captures cannot be used lazily")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy looks for its hooks
            raise AttributeError(name)
        return self._spring()

    __array__ = __bool__ = __eq__ = __hash__ = __repr__ = _spring
    __call__ = __getitem__ = __iter__ = __len__ = _spring


def lazy(array: Any) -> LazyArray:
    """`array` as the source of a computation. It is read when a result is computed, and never changed."""
    if isinstance(array, LazyArray):
        return array.copy()
    if isinstance(array, list | tuple | range) or type(array) in NUMBERS:
        return _source(np.array(array))
    original = array._value if isinstance(array, Trap) else array
    result = _source(original)
    trace.observed().operands.append((original, result._alias.storage))
    if trace.is_tracing() and original is array:
        # The function may go on to change the array before the trace runs.
        step = result._alias.path[0]
        step.array = snapshot(array)
        trace.observed().snapshots.append((step, array))
    return result


def _source(array: Any) -> LazyArray:
    operand = describe(plain_view(array))
    return LazyArray(aliases.owner(Step(source_node(0, operand), array=array), operand.strides))


def prepare(*results: Any, target: str = "auto") -> Prepared:
    """Plans and compiles once. `run()` then gives the result, or a tuple of several, from the arrays as they are."""
    given = results[0] if len(results) == 1 else results
    listed = given if isinstance(given, tuple | list) else [given]
    if not listed or not all(isinstance(each, LazyArray) for each in listed):
        raise TypeError("prepare takes one or more values of LazyArray; make them with gufunc.lazy")
    trace.observed().trapped = True
    return Prepared([each._alias.read() for each in listed], target, several=listed is given)


def wrap(alias: Alias) -> LazyArray:
    return LazyNumber(alias) if alias.operand.weak else LazyArray(alias)


def _operand(value: Any) -> Any:
    return value if value is None or type(value) in NUMBERS or isinstance(value, LazyArray) else lazy(value)


def _known(settings: Any) -> Any:
    """Axes, shapes and the like, which cannot wait for a run."""
    return trace.replaced(settings, LazyArray, LazyArray._refuse)


def _call(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    return packed(list(map(wrap, aliases.call(function, *_aliases((args, keywords))))))


def _aliases(arguments: Any) -> Any:
    return trace.replaced(arguments, LazyArray, lambda array: array._alias)


def _call_kernel(ufunc: GeneralizedUFunc, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    operands = list(map(_operand, inputs))
    result = _call(ufunc, *operands, **keywords)
    for position, (given, operand) in enumerate(zip(inputs, operands)):
        if operand is not given and operand._alias.storage.is_written:
            raise TypeError(
                f"{ufunc.__name__} writes to argument {position}, an array that has a value, and the fused function "
                "would not see the write; make that array with gufunc.lazy"
            )
    return result


def _stored(name: str, result: Any, outs: tuple[Any, ...]) -> LazyArray:
    """For `x += y`."""
    out = outs[0]
    if len(outs) != 1 or type(out) is not LazyArray:
        raise TypeError(f"{name} of a LazyArray cannot write to an array that has a value; write x = x + y, not x += y")
    if out._alias.scalar:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result of {name} from {result.dtype} to {out.dtype}; use astype")
    if np.broadcast_shapes(result._node.shape, out._node.shape) != out._node.shape:
        raise ValueError(f"the result of {name} has shape {result._node.shape}, but its output {out._node.shape}")
    out[...] = result
    return out


def _unsupported(what: str) -> TypeError:
    return TypeError(f"{what} is not supported on a LazyArray; call compute() first, or write it as a gufunc")
