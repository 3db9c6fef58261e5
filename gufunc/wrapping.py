"""Lets a ufunc or a fused function stand in for the function that it was made from, also after a pickle."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pickle
from collections.abc import Callable, Mapping
from typing import Any


def metadata(function: Callable[..., Any]) -> dict[str, Any]:
    """What `functools.update_wrapper` copies. Of a callable object, the `__dict__` is its state, and is left out."""
    plain = getattr(function, "py_func", function)
    own = vars(plain) if inspect.isfunction(plain) or inspect.ismethod(plain) else {}
    assigned = {name: getattr(plain, name) for name in functools.WRAPPER_ASSIGNMENTS if hasattr(plain, name)}
    return {name: value for name, value in (own | assigned).items() if name != "__wrapped__"}


def adopt(wrapper: Any, attributes: Mapping[str, Any]) -> None:
    """Sets each attribute, unless it would hide a member of `wrapper`."""
    for name, value in attributes.items():
        if name in functools.WRAPPER_ASSIGNMENTS or not (name in vars(wrapper) or hasattr(type(wrapper), name)):
            setattr(wrapper, name, value)


def pickled(attributes: Mapping[str, Any]) -> dict[str, bytes]:
    """Each apart, since one that cannot travel must not hold back the ufunc. Pickling may raise anything."""
    kept = {}
    for name, value in attributes.items():
        with contextlib.suppress(Exception):
            kept[name] = pickle.dumps(value)
    return kept


def unpickled(attributes: Mapping[str, bytes]) -> dict[str, Any]:
    kept = {}
    for name, value in attributes.items():
        with contextlib.suppress(Exception):
            kept[name] = pickle.loads(value)
    return kept


class OnDemand:
    """An attribute that `make` gives to each instance that lacks it. The class lacks it, as `inspect` needs."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self._make.__name__)
        return vars(instance).setdefault(self._make.__name__, self._make(instance))
