"""The ufunc that `vectorize` makes: a function of scalars, with `where=` and the methods of NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gufunc import registry
from gufunc.buffers import foreign, protocol, tensors
from gufunc.buffers.exchange import Work, exchange
from gufunc.calls import masked
from gufunc.calls.keywords import boolean, split_operands
from gufunc.calls.methods import Methods, call_where
from gufunc.properties import cached_property
from gufunc.ufunc import GeneralizedUFunc, read_arguments

_UNSET: Any = object()


class ElementwiseUFunc(GeneralizedUFunc):
    @property
    def signature(self) -> None:
        return None

    def reduce(
        self,
        array: Any,
        axis: Any = _UNSET,
        dtype: Any = _UNSET,
        out: Any = None,
        keepdims: Any = _UNSET,
        initial: Any = _UNSET,
        where: Any = _UNSET,
    ) -> Any:
        """Folds the function along `axis` (0 unless given), as `numpy.ufunc.reduce` does."""
        given = _given(axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, where=where)
        keep, seed = boolean("keepdims", given.get("keepdims", False)), (initial,) if "initial" in given else ()

        def run(array: Any, where: Any, out: Any) -> Any:
            return self._methods.reduce(array, where, out, given.get("axis", 0), given.get("dtype"), keep, seed)

        self._require_inputs("reduce", 2)
        tensors.refuse_gradients(self.__name__, seed)
        return self._apply("reduce", run, (array,), out, given, (given.get("where", True),))

    def accumulate(self, array: Any, axis: Any = _UNSET, dtype: Any = _UNSET, out: Any = None) -> Any:
        """The running results of `reduce`, as `numpy.ufunc.accumulate` gives them."""
        given = _given(axis=axis, dtype=dtype)

        def run(array: Any, out: Any) -> Any:
            return self._methods.accumulate(array, out, given.get("axis", 0), given.get("dtype"))

        self._require_inputs("accumulate", 2)
        return self._apply("accumulate", run, (array,), out, given)

    def reduceat(self, array: Any, indices: Any, axis: Any = _UNSET, dtype: Any = _UNSET, out: Any = None) -> Any:
        """Folds the slices that start at `indices`, as `numpy.ufunc.reduceat` does."""
        given = _given(axis=axis, dtype=dtype)

        def run(array: Any, indices: Any, out: Any) -> Any:
            return self._methods.reduceat(array, indices, out, given.get("axis", 0), given.get("dtype"))

        self._require_inputs("reduceat", 2)
        return self._apply("reduceat", run, (array, indices), out, given)

    def outer(self, a: Any, b: Any, /, **keywords: Any) -> Any:
        """The function of every pair of elements, as `numpy.ufunc.outer` gives it."""
        self._require_inputs("outer", 2)
        _, outs = self._dispatcher.checked(split_operands, (a, b), keywords.pop("out", None))
        keywords |= {} if outs[0] is None else {"out": outs}
        hooked = protocol.overriders((a, b, *outs))
        # Dask's hook would run its own function of the kernel's name.
        if found := [value for value in hooked if registry.libraries.library_of(value) != "dask"]:
            return registry.libraries.hand_over(found, self, "outer", (a, b), keywords)
        a, b = (value if hasattr(value, "shape") else np.asarray(value) for value in (a, b))
        return self(a.reshape((*a.shape, *[1] * len(b.shape))), b, **keywords)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Applies the function in place, once for each time that an index appears, as `numpy.ufunc.at` does."""
        others = () if b is None else (b,)
        self._require_inputs("at with a second operand" if others else "at without a second operand", 1 + len(others))
        if found := protocol.overriders((a, indices, *others)):
            return registry.libraries.hand_over(found, self, "at", (a, indices, *others), {})
        if not hasattr(a, "shape"):
            raise TypeError(f"{self.__name__}.at changes its first argument, which must be an array")
        places = (indices,) if foreign.is_on_device(indices) else ()

        def run(a: Any, *rest: Any) -> None:
            self._methods.at(a, rest[-1] if places else indices, *rest[: len(others)])

        self._exchange("at", run, (a, *others, *places), (), written=(0,))

    @cached_property
    def _methods(self) -> Methods:
        # Each kernel casts for itself, so it calls a twin of this ufunc that has no signatures to choose from.
        twin = ElementwiseUFunc(self._definition._replace(kernel=self._captured, overloads=()))
        return Methods(self._dispatcher, twin, self._definition.identity)

    def _route(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        for name in keywords.keys() & {"axis", "axes", "keepdims"}:
            raise TypeError(f"{self.__name__} has no core dimensions, so {name}= does not apply; use reduce")
        if keywords.get("where", True) is True:
            keywords.pop("where", None)
            return super()._route(args, keywords)
        inputs, outs = self._dispatcher.checked(split_operands, args, keywords.pop("out", None))
        given = dict(keywords)
        where = keywords.pop("where")
        arguments = read_arguments(self, inputs, outs, keywords)

        def run(*values: Any) -> Any:
            return call_where(self._dispatcher, (*values[:-2], values[-1]), values[-2], arguments.keywords)

        return self._apply("__call__", run, inputs, outs, given, (where,))

    def _apply(
        self,
        method: str,
        run: Callable[..., Any],
        inputs: tuple[Any, ...],
        out: Any,
        given: dict[str, Any],
        extra: tuple[Any, ...] = (),
    ) -> Any:
        """`run` takes the plain views of `inputs`, of the arrays in `extra` that came as keywords, and of `out`."""
        outs = out if isinstance(out, tuple) else (out,)
        if len(outs) != 1:
            raise ValueError(f"{self.__name__}.{method} has one output, but out= has {len(outs)} entries")
        if found := protocol.overriders((*inputs, *outs, *extra)):
            keywords = given if outs[0] is None else given | {"out": outs}
            return registry.libraries.hand_over(found, self, method, inputs, keywords)
        return self._exchange(method, run, (*inputs, *extra), outs, stream=given.get("stream"))[0]

    def _exchange(
        self,
        method: str,
        run: Callable[..., Any],
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        stream: Any = None,
        written: Collection[int] = (),
    ) -> list[Any]:
        if any(masked.is_masked_array(value) and np.ma.is_masked(value) for value in inputs + outs):
            raise TypeError(f"{self.__name__}.{method} cannot keep a mask here; fill the array with .filled()")
        work = Work(lambda values: [run(*values)], lambda values: written)
        return exchange(self.__name__, work, inputs, outs, stream)

    def _require_inputs(self, method: str, nin: int) -> None:
        if self.nin != nin:
            raise ValueError(f"{method} needs a function of {nin} arguments, but {self.__name__} takes {self.nin}")


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not _UNSET}
