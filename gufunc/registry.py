"""What a ufunc asks of the array libraries. They sit above it, so the package's `__init__` registers them here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from gufunc.calls.dispatcher import Dispatcher
from gufunc.calls.keywords import Arguments


class Libraries(Protocol):
    def library_of(self, value: Any) -> str | None:
        """The name of the library that makes the calls on this value, if one does."""

    def caller_for(self, inputs: Sequence[Any], outs: Sequence[Any]) -> Callable[..., Any] | None:
        """What makes a call on these operands in the ufunc's place, from `(ufunc, inputs, outs, keywords)`."""

    def hand_over(
        self, found: Sequence[Any], ufunc: Any, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Leaves a method to the `__array_ufunc__` of the values in `found`."""

    def run_in_xla(self, dispatcher: Dispatcher, arguments: Arguments) -> list[Any] | None:
        """The outputs of a call on JAX's concrete arrays, or None if XLA cannot run it."""

    def call_while_compiling(self, ufunc: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A call that `torch.compile` is reading."""


libraries: Libraries
