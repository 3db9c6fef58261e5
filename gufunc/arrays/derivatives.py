"""The derivatives of a restated call, which are restated calls themselves and so can be differentiated again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gufunc.arrays.summed import Summed
from gufunc.calls.broadcast import Broadcast, Shape, match_shapes
from gufunc.calls.forms import Rule, with_loop_shape
from gufunc.calls.keywords import Keywords
from gufunc.derive.derivation import Derivation
from gufunc.ufunc import GeneralizedUFunc, derivative_of, dispatcher_of, gradient_rule_of

Zeros = Callable[[Shape, np.dtype], Any]


@dataclass(frozen=True, repr=False)
class Call:
    """A call in its form, whatever its shapes. Unlike a tuple, it is one leaf to the libraries' transformations."""

    ufunc: GeneralizedUFunc
    keywords: Keywords
    is_random: bool = False
    summed: Summed = ()
    origin: tuple[Call, Derivation] | None = None  # what a derivative was derived from

    def __repr__(self) -> str:
        return self.ufunc.__name__

    @property
    def rule(self) -> Rule | None:
        return None if self.origin else gradient_rule_of(self.ufunc)

    @property
    def dtypes(self) -> tuple[Any, ...]:
        """Of every operand in the overload, or None for a number."""
        assert self.keywords.signature is not None
        return self.keywords.signature

    def varying_inputs(self, positions: Iterable[int]) -> list[int]:
        """Those of these inputs that the outputs can have a derivative by."""
        unread = self._unread()
        return [k for k in positions if k not in unread and _is_inexact(self.dtypes[k])]

    def varying_outputs(self) -> list[int]:
        return [k for k, dtype in enumerate(self.dtypes[self.ufunc.nin :]) if _is_inexact(dtype)]

    def broadcast(self, inputs: Sequence[Any]) -> Broadcast:
        shapes = [tuple(getattr(value, "shape", ())) for value in inputs]
        return match_shapes(dispatcher_of(self.ufunc).layout, [*shapes, *[None] * self.ufunc.nout], self.keywords)

    def _unread(self) -> set[int]:
        """The inputs that stand for the outputs of an earlier call, in a vjp."""
        if self.origin is None:
            return set()
        base, derivation = self.origin
        outputs = range(base.ufunc.nin, base.ufunc.nargs) if derivation.reverse else ()
        return base._unread().union(outputs)


def jvp_call(
    call: Call, inputs: Sequence[Any], tangents: Mapping[int, Any], wanted: Mapping[int, Shape]
) -> tuple[Call, list[Any]]:
    """The call that gives a tangent for every output, and its inputs. Those in `wanted` are summed to these shapes."""
    derivation = Derivation(False, tuple(tangents), tuple(wanted))
    values = [*inputs, *tangents.values()]
    return _derived(call, derivation, values, list(map(wanted.get, range(call.ufunc.nout)))), values


def vjp_call(
    call: Call, inputs: Sequence[Any], cotangents: Mapping[int, Any], wanted: Mapping[int, Shape], zeros: Zeros
) -> tuple[Call, list[Any]]:
    """The call that gives a cotangent for each input in `wanted`, summed to its shape there, and that call's inputs."""
    nin = call.ufunc.nin

    def stand_in(output: int) -> Any:
        """A vjp never reads the outputs, so they need not be kept."""
        if output in cotangents:
            return cotangents[output]
        axes = call.broadcast(inputs).operands[nin + output]
        return zeros(with_loop_shape(axes, [1] * len(axes.loop)), call.dtypes[nin + output])

    derivation = Derivation(True, tuple(wanted), tuple(cotangents))
    values = [*inputs, *map(stand_in, range(call.ufunc.nout)), *cotangents.values()]
    return _derived(call, derivation, values, list(wanted.values())), values


def _derived(call: Call, derivation: Derivation, inputs: Sequence[Any], shapes: Sequence[Shape | None]) -> Call:
    """Nothing is derived yet: a library may ask for a derivative that it never runs, and that does not exist."""

    def for_each_operand(of_the_call: Any) -> tuple[Any, ...]:
        ins, outs = derivation.operands(of_the_call[: call.ufunc.nin], of_the_call[call.ufunc.nin :])
        return ins + outs

    # A schedule or a tile was chosen for the kernel, and need not apply to its derivative.
    keywords = call.keywords._replace(
        axes=for_each_operand(call.keywords.axes), signature=for_each_operand(call.dtypes), schedule=None, tile=None
    )
    ufunc = derivative_of(call.ufunc, derivation)
    outputs = Call(ufunc, keywords).broadcast(inputs).operands[len(inputs) :]
    summed = tuple(
        tuple(k for k in range(-len(axes.loop), 0) if shape and shape[axes.loop[k]] == 1 and axes.loop_shape[k] != 1)
        for axes, shape in zip(outputs, shapes)
    )
    return Call(ufunc, keywords, summed=summed if any(summed) else (), origin=(call, derivation))


def _is_inexact(dtype: np.dtype | None) -> bool:
    return dtype is not None and (dtype.kind in "fc" or dtype.name == "bfloat16")
