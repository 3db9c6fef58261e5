"""The exception or the text that an effect stands for, given the numbers for its slots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gufunc.ir.nodes import Raise, Slot


def text(pieces: Sequence[Any], numbers: Iterator[Any]) -> str:
    return "".join(format(next(numbers), piece.spec) if isinstance(piece, Slot) else str(piece) for piece in pieces)


def exception(action: Raise, numbers: Iterator[Any]) -> BaseException:
    return action.exception(*(_argument(pieces, numbers) for pieces in action.arguments))


def _argument(pieces: Sequence[Any], numbers: Iterator[Any]) -> Any:
    if len(pieces) != 1:
        return text(pieces, numbers)
    return next(numbers) if isinstance(pieces[0], Slot) else pieces[0]
