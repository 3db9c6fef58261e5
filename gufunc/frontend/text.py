"""Strings with numbers in them, for `print` and for exceptions."""

from __future__ import annotations

from collections.abc import Iterable

from gufunc.errors import quoting
from gufunc.frontend import scalars
from gufunc.frontend.emitter import Emitter
from gufunc.frontend.frozen import Error
from gufunc.frontend.values import Character, Element, Listed, Raised, Scalar, Text, Value, describe
from gufunc.ir.nodes import Raise, Slot


def as_text(code: Emitter, value: Value, spec: str = "") -> Text:
    """`format(value, spec)`."""
    match value:
        case Scalar():
            try:
                format(value.dtype.type(0).item(), spec)
            except ValueError as error:
                raise code.wrong(f"cannot format {describe(value)}: {error}") from None
            return Text((Slot(spec),), (code.pin(value.expr),))
        case Character(code_point) if not spec:
            return Text((Slot("c"),), (code_point,))
        case str():
            return Text((format(value, spec),))
        case Text() if not spec:
            return value
        case Element() | None:
            return Text((str(value and value.dtype),))
        case tuple():
            ends = "[]" if isinstance(value, Listed) else ("(", ",)") if len(value) == 1 else "()"
            return joined(code, [ends[0], joined(code, value, ", "), ends[1]])
    raise code.outside(f"{describe(value)} cannot be turned into text", "Print its elements one at a time, in a loop.")


def joined(code: Emitter, values: Iterable[Value], separator: str = "") -> Text:
    pieces: list[str | Slot] = []
    texts = [as_text(code, value) for value in values]
    for number, text in enumerate(texts):
        for piece in (separator, *text.pieces) if number else text.pieces:
            if pieces and isinstance(piece, str) and isinstance(pieces[-1], str):
                pieces[-1] += piece
            elif piece != "":
                pieces.append(piece)
    return Text(tuple(pieces), tuple(each for text in texts for each in text.numbers))


def throw(code: Emitter, error: Value, located: bool = False) -> None:
    """`raise error`. A `located` message ends with the user's line."""
    if isinstance(error, Error):
        error = Raised(error.exception, ())
    if not isinstance(error, Raised):
        raise code.outside(f"only an exception can be raised, not {describe(error)}")
    arguments = (joined(code, [*error.arguments, quoting("", code.line)]),) if located else error.arguments
    texts = [_argument(code, each) for each in arguments]
    action = Raise(error.exception, tuple(text.pieces for text in texts))
    code.fail(action, tuple(each for text in texts for each in text.numbers))


def _argument(code: Emitter, value: Value) -> Text:
    """An argument of an exception. A number stays one, and so does None."""
    if (known := scalars.constant(value)) is not None or value is None:
        return Text((known,))
    text = as_text(code, value)
    is_formatted = len(text.pieces) == 1 and text.numbers and not isinstance(value, Scalar)
    return Text(("", *text.pieces), text.numbers) if is_formatted else text
