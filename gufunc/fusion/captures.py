"""Finds the arrays that a function can reach on its own, and makes a copy of the function that sees others instead.

The search follows globals, closures, defaults, attributes and containers. What leads to an array, or to a variable that
the code assigns, is copied, and only shallowly. If it cannot be copied, it becomes a `Trap`.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from gufunc.frontend.capture import is_library
from gufunc.fusion.array import LazyArray, Trap
from gufunc.fusion.bytecode import DRAWS, REFLECTION, TYPE_TESTS, mentions
from gufunc.fusion.sources import BUFFERS
from gufunc.fusion.trace import instances
from gufunc.ufunc import GeneralizedUFunc, dispatcher_of

MOST_OBJECTS = 20_000  # a search of this many takes a fraction of a second
MOST_WATCHED = 32  # entries of a container without arrays; a longer one is taken for a table of constants

_NUMBERS = (int, float, complex, np.generic)
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType)  # they refer to their class
_LEAVES = (*_NUMBERS, *_DESCRIPTORS, str, bytes, type(None), np.dtype, np.ufunc, CodeType, GeneralizedUFunc)
_ARRAY_PROTOCOLS = ("__array__", "__dlpack__", "__cuda_array_interface__")
_CONTAINERS = (list, dict, collections.OrderedDict, collections.defaultdict)
_CONSTRUCTORS = frozenset({"__init__", "__post_init__", "__new__"})
_BOOKKEEPING = frozenset({"__repr__", "__str__", "__eq__", "__hash__", "__getstate__", "__setstate__", "__reduce__"})


class Guard(NamedTuple):
    """Something that a trace took for granted."""

    read: Callable[[], Any]
    expected: Any
    same: Callable[[Any, Any], bool] = operator.is_

    def holds(self) -> bool:
        try:
            return self.same(self.read(), self.expected)
        except (LookupError, AttributeError, ValueError):
            return False


class Captures:
    """What can be reached from `root`."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.names: set[str] = set()  # all that the code in reach mentions
        self._stores: set[str] = set()  # and those of them that it assigns
        known = -1
        while known < len(self.names):  # a name can lead to a method, and so to more names
            known = len(self.names)
            self._search()
        self.arrays = {key: value for key, value in self._objects.items() if _is_array(value)}
        # A trace that is given up must leave no count behind, since the function then runs again.
        self._holders = self._leading_to([*self.arrays, *self._assigned()] if self.arrays else [])

    @property
    def can_be_replaced(self) -> bool:
        """Whether a copy of the root, with lazy arrays in place of the arrays, does what the root does."""
        draws = not DRAWS.isdisjoint(self.names) or any(map(_is_generator, self._objects.values()))
        tests_types = self.arrays and not TYPE_TESTS.isdisjoint(self.names)
        return not (len(self._objects) > MOST_OBJECTS or draws or tests_types)

    @property
    def reach_a_random_ufunc(self) -> bool:
        """Known once the root has run. Such a ufunc may have been called on numbers alone, and so outside the trace."""
        return any(routine.is_random for ufunc in self._ufuncs for routine in [*dispatcher_of(ufunc).routines.values()])

    def guards(self, constants: Iterable[Any]) -> list[Guard]:
        """They hold while the same arrays are in the same places, and none has come to a place that the code may read.

        `constants` are containers that nobody changes.
        """
        guards, unchanging = [], set(map(id, constants))
        for key, value in self._objects.items():
            is_watched = type(value) in _CONTAINERS and len(value) <= MOST_WATCHED and key not in unchanging
            for space, name, held in self._places.get(key, ()):
                if type(held) in weakref.ProxyTypes:  # even `isinstance` raises on a dead one
                    continue
                is_read = name in self.names or type(space) is CellType
                if id(held) in self._holders or isinstance(held, LazyArray) or (is_read and held is None):
                    guards.append(Guard(_reader(space, name), held))
                elif is_read and isinstance(held, _NUMBERS):
                    guards.append(Guard(_reader(space, name), held, _is_still_no_array))
            for name, default in self._class_defaults(value):
                same = operator.is_ if default is None else _is_still_no_array
                guards.append(Guard(functools.partial(getattr, value, name), default, same))
            if key in self._holders and type(value) in _CONTAINERS:
                guards.append(Guard(value.__len__, len(value), operator.eq))
            if is_watched:
                guards.append(Guard(functools.partial(_count_arrays, value), _count_arrays(value), operator.eq))
            elif isinstance(value, LazyArray):
                storage = value._alias.storage
                guards.append(Guard(functools.partial(getattr, storage, "value"), storage.value))
            elif isinstance(value, np.ndarray):
                layout = functools.partial(operator.attrgetter("shape", "strides", "dtype"), value)
                guards.append(Guard(layout, layout(), operator.eq))
        return guards

    def take_back_lazy_arrays(self) -> bool:
        """Removes those that the function stored in an object that was not copied. Tells whether there were any."""
        found = False
        for key, value in self._objects.items():
            if key not in self._holders and (type(value) in (*_CONTAINERS, SimpleNamespace) or _is_plain_object(value)):
                before = {name: held for _, name, held in self._places.get(key, ())}
                for name, now in reversed(_entries(value).items()):
                    if now is not before.get(name) and instances(now, LazyArray):
                        found = True
                        _assign(value, name, before[name]) if name in before else _delete(value, name)
        return found

    def _assigned(self) -> Iterator[int]:
        """The objects and cells with a variable that the code in reach may assign, and functions for their globals."""
        for key, value in self._objects.items():
            if isinstance(value, FunctionType):
                stores = mentions(value.__code__).stores
                cells = dict(zip(value.__code__.co_freevars, value.__closure__ or ()))
                yield from (id(cells[name]) for name in stores & cells.keys())
            if any(name in self._stores for _, name, _ in self._places.get(key, ())):
                yield key

    def _class_defaults(self, value: Any) -> list[tuple[str, Any]]:
        """The Nones and numbers that an object has only from its class, and that the code may read."""
        if not _is_plain_object(value):
            return []
        found = ((name, getattr(type(value), name, self)) for name in self.names - _entries(value).keys())
        return [(name, default) for name, default in found if default is None or isinstance(default, _NUMBERS)]

    def _search(self) -> None:
        self._objects: dict[int, Any] = {}
        self._places: dict[int, list[tuple[Any, Any, Any]]] = {}  # what can be assigned: where, its key, its value
        self._fixed: dict[int, list[Any]] = {}  # what even a copy would share with the original
        self._referrers: dict[int, list[int]] = collections.defaultdict(list)
        self._ufuncs: list[GeneralizedUFunc] = []
        pending = [self.root]
        while pending and len(self._objects) <= MOST_OBJECTS:
            if (key := id(value := pending.pop())) in self._objects:
                continue
            self._objects[key] = value
            if _is_array(value) or isinstance(value, LazyArray) or _is_of_a_library(value):
                continue
            self._places[key], self._fixed[key] = self._places_of(value), self._fixed_parts(value)
            for part in (*(held for _, _, held in self._places[key]), *self._fixed[key], *_arguments(value)):
                if type(part) in weakref.ProxyTypes:
                    part = _behind(part)
                    self._fixed[key].append(part)
                if not isinstance(part, _LEAVES):
                    self._referrers[id(part)].append(key)
                    pending.append(part)
                elif isinstance(part, GeneralizedUFunc):
                    self._ufuncs.append(part)

    def _leading_to(self, keys: Iterable[int]) -> set[int]:
        found, pending = set(), list(keys)
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending += self._referrers[key]
        return found

    def _places_of(self, value: Any) -> list[tuple[Any, Any, Any]]:
        if not _can_be_copied(value) or _is_fused(value):
            return []
        entries = _entries(value)
        names = self._mentioned(entries) if isinstance(value, ModuleType) else entries
        places = [(value, name, entries[name]) for name in names]
        if isinstance(value, FunctionType) and not _is_library_name(value.__globals__.get("__name__")):
            code, scope = mentions(value.__code__), value.__globals__
            self.names |= code.names
            self._stores |= code.stores
            wanted = code.globals if code.globals.isdisjoint({"globals", "eval", "exec"}) else scope
            places += [(scope, name, scope[name]) for name in wanted if name in scope and name != "__builtins__"]
        return places

    def _fixed_parts(self, value: Any) -> list[Any]:
        if isinstance(value, type):
            return self._class_attributes(value, constructs=True)
        if isinstance(value, FunctionType):
            imports = mentions(value.__code__).imports
            modules = list(sys.modules.items()) if imports else []
            return [module for name, module in modules if name in imports or name.rpartition(".")[2] in imports]
        if isinstance(value, weakref.ref):
            return [value()]
        shared = self._class_attributes(type(value), constructs=False)
        if not _can_be_copied(value):
            return shared + [part for part in gc.get_referents(value) if part is not type(value)]
        return shared + (list(value) if isinstance(value, dict) else [])

    def _class_attributes(self, kind: type, constructs: bool) -> list[Any]:
        own = [base for base in kind.__mro__ if not _is_of_a_library(base)]
        # A library's base class calls methods by names that the search does not see, such as `forward`.
        has_callers = any(base.__module__ not in ("builtins", "abc", "typing") for base in {*kind.__mro__} - {*own})
        return [
            vars(base)[name]
            for base in own
            for name in (vars(base) if has_callers else self._mentioned(vars(base), special=True))
            if name not in _BOOKKEEPING and (constructs or name not in _CONSTRUCTORS)
        ]

    def _mentioned(self, names: Iterable[str], special: bool = False) -> list[str]:
        """Those that the code in reach may read. Python itself calls the `special` ones, such as `__call__`."""
        reflects = not REFLECTION.isdisjoint(self.names)
        return [name for name in names if (special if name.startswith("__") else reflects or name in self.names)]


class Substitution:
    """A copy of a root, in which `replace` has been applied to each array."""

    def __init__(self, captures: Captures, replace: Callable[[Any], Any]) -> None:
        self._captures, self._replace = captures, replace
        self._copies: dict[int, Any] = {}
        self._scopes: dict[int, _Globals] = {}
        self._unfilled: list[Any] = []
        self.root = self._copy(captures.root)
        pairs = []
        while self._unfilled:  # apart from making the copies, since they may refer to each other
            original = self._unfilled.pop()
            copy = self._copies[id(original)]
            pairs.append((original, copy))
            for space, name, held in captures._places[id(original)]:
                if id(held) in captures._holders:
                    _assign(copy if space is original else copy.__globals__, name, self._copy(held))
        pairs += [(scope.original, scope) for scope in self._scopes.values()]
        self._before = [(original, copy, _entries(copy)) for original, copy in pairs]

    def pass_on_numbers(self) -> bool:
        """Repeats on the originals what the function stored in the copies, if that was only numbers, such as counts."""
        stores = []
        for original, copy, before in self._before:
            after = _entries(copy)
            if before.keys() - after.keys() or (type(copy) is list and len(after) != len(before)):
                return False
            stores += [(original, key, new) for key, new in after.items() if before.get(key, self) is not new]
        if not all(isinstance(new, _NUMBERS) for _, _, new in stores):
            return False
        for store in stores:
            _assign(*store)
        return True

    def _copy(self, value: Any) -> Any:
        if id(value) not in self._captures._holders:
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _new(self, value: Any) -> Any:
        if _is_array(value):
            return self._replace(value)
        shares_an_array = any(id(part) in self._captures._holders for part in self._captures._fixed[id(value)])
        if shares_an_array or not _can_be_copied(value):
            return Trap(value)
        arguments = list(map(self._copy, _arguments(value)))
        if _is_fused(value):
            return arguments[0]
        if isinstance(value, tuple):
            return tuple.__new__(type(value), arguments)
        if isinstance(value, MethodType):
            return MethodType(*arguments) if callable(arguments[0]) else Trap(value)
        if isinstance(value, functools.partial):
            return _partial(*arguments)
        copy = self._blank(value, arguments)
        for name, held in _entries(value).items() if type(value) not in _CONTAINERS else ():
            _assign(copy, name, held)
        self._unfilled.append(value)
        return copy

    def _blank(self, value: Any, cells: list[Any]) -> Any:
        if isinstance(value, FunctionType):
            scope = self._scopes.setdefault(id(value.__globals__), _Globals(value.__globals__))
            return FunctionType(value.__code__, scope, value.__name__, None, tuple(cells))
        kind: Any = type(value)
        return value.copy() if kind in _CONTAINERS else kind.__new__(kind)


class _Globals(dict[str, Any]):
    """A module's globals, of which some are replaced."""

    def __init__(self, original: dict[str, Any]) -> None:
        super().__init__((name, value) for name, value in original.items() if name.startswith("__"))
        self.original = original

    def __missing__(self, name: str) -> Any:
        return self.original[name]


def _partial(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[..., Any]:
    """`functools.partial` would copy `keywords` before the arrays in it are replaced."""
    return lambda *more, **named: function(*args, *more, **keywords | named)


def _arguments(value: Any) -> tuple[Any, ...]:
    """The parts that a copy must be given when it is made."""
    if isinstance(value, tuple):
        return tuple(value)
    if isinstance(value, FunctionType):
        return value.__closure__ or ()
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return (value.__wrapped__,) if _is_fused(value) else ()


def _behind(proxy: Any) -> Any:
    """What a weak proxy stands for, or None if that is gone."""
    with contextlib.suppress(ReferenceError):
        return getattr(proxy.__repr__, "__self__", None)


def _can_be_copied(value: Any) -> bool:
    kind = type(value)
    if kind in (
        *_CONTAINERS,
        tuple,
        FunctionType,
        MethodType,
        CellType,
        ModuleType,
        SimpleNamespace,
        functools.partial,
    ):
        return True
    if isinstance(value, tuple):
        return not hasattr(value, "__dict__")
    return _is_fused(value) or _is_plain_object(value)


def _is_plain_object(value: Any) -> bool:
    """Whether its class is the user's, and its attributes are all that there is to it."""
    kind = type(value)
    return kind.__new__ is object.__new__ and not hasattr(kind, "__del__") and not _is_of_a_library(kind)


def _entries(space: Any) -> dict[Any, Any]:
    """All that can be assigned in a container or an object."""
    if isinstance(space, list | dict):
        return dict(enumerate(space)) if isinstance(space, list) else dict(space)
    entries = dict(vars(space)) if type(space).__dictoffset__ else {}
    for name in _slots(type(space)):
        with contextlib.suppress(AttributeError, ValueError):  # an empty slot, or an empty cell
            entries[name] = object.__getattribute__(space, name)
    return entries


def _slots(kind: type) -> list[str]:
    """The attributes that lie outside an object's `__dict__`."""
    if kind in (CellType, FunctionType):
        return ["cell_contents"] if kind is CellType else ["__defaults__", "__kwdefaults__"]
    declared = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for members in declared for name in members if isinstance(members[name], MemberDescriptorType)]


def _reader(space: Any, name: Any) -> Callable[[], Any]:
    if isinstance(space, list | dict):
        return functools.partial(operator.getitem, space, name)
    if name in _slots(type(space)):
        return functools.partial(object.__getattribute__, space, name)
    return lambda: vars(space)[name]


def _assign(space: Any, name: Any, value: Any) -> None:
    if isinstance(space, list | dict):
        space[name] = value
    elif name in _slots(type(space)):
        object.__setattr__(space, name, value)
    else:
        vars(space)[name] = value


def _delete(space: Any, name: Any) -> None:
    if isinstance(space, list | dict):
        del space[name]
    else:
        object.__delattr__(space, name)


def _is_array(value: Any) -> bool:
    kind: Any = type(value)
    return _is_array_class(kind)


@functools.lru_cache(maxsize=1024)
def _is_array_class(kind: type) -> bool:
    if issubclass(kind, LazyArray | np.generic):
        return False
    return issubclass(kind, BUFFERS) or any(hasattr(kind, name) for name in _ARRAY_PROTOCOLS)


def _count_arrays(container: Any) -> int:
    """Among its latest entries."""
    latest = reversed(container.values() if isinstance(container, dict) else container)
    return sum(map(_is_array, list(itertools.islice(latest, MOST_WATCHED))))


def _is_still_no_array(found: Any, number: Any) -> bool:
    return found is number or isinstance(found, _NUMBERS) or not (_is_array(found) or isinstance(found, LazyArray))


def _is_generator(value: Any) -> bool:
    """Of random numbers."""
    return "random" in str(type(value).__module__).split(".")


def _is_fused(value: Any) -> bool:
    return type(value).__module__ == "gufunc.fusion.function" and callable(value)


def _is_of_a_library(value: Any) -> bool:
    """Whether it is a module or a class of Python's or of a numerical library, which holds no array of the user's."""
    if isinstance(value, ModuleType):
        return _is_library_name(getattr(value, "__name__", ""))
    return isinstance(value, type) and _is_library_name(value.__module__)


def _is_library_name(module: Any) -> bool:
    return str(module).partition(".")[0] == "gufunc" or is_library(sys.modules.get(str(module)))
