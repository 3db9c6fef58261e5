"""The errors that gufunc raises about a kernel."""

from __future__ import annotations

from gufunc.ir.nodes import Line


class CompileError(TypeError):
    """A kernel cannot be compiled. The message quotes the line at fault."""


class OutsideLanguage(CompileError):
    """A kernel uses something that the IR lacks. Numba may still be able to compile it whole."""


class GlobalDraw(OutsideLanguage):
    """A kernel draws from `np.random`'s global generator, and so lowers only where each row is given a generator."""


def quoting(reason: str, line: Line | None, fix: str = "") -> str:
    """The text of an error about one line of a kernel."""
    where = [f'  File "{line.file}", line {line.number}', f"    {line.text}"] if line else []
    return "\n".join([reason, *where, *([fix] if fix else [])])


def no_derivative(name: str, reason: str, line: Line | None = None) -> CompileError:
    fix = f"Give `{name}` a gradient of your own with `defvjp`, or change the kernel."
    return CompileError(quoting(f"`{name}` has no derivative: {reason}", line, fix))
