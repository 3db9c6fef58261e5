"""Runs an expression in a kernel and in NumPy, and says where they differ."""

import ast
import cmath
import functools
import importlib
import itertools
import math
import operator
import re
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gufunc.errors import CompileError
from gufunc.frontend import Interface, Parameter, capture
from gufunc.frontend.lower import lower
from gufunc.ir.interpret import UndefinedBehaviour, interpret
from gufunc.ir.passes import Dialect
from gufunc.ir.verify import verify
from tests.frontend import diets
from tests.frontend.diets import OPERANDS
from tests.support import build, define, missing

ROOM = 1024
EVERY = "bool int8 uint8 int64 uint64 float16 float32 float64 complex128"


class Said(Exception):
    """Carries text out of a kernel."""


def say(*what):
    raise Said(*what)


def pack(results, whole, inexact):
    """Writes each result's type, shape and elements."""
    at = 0
    for result in results if isinstance(results, tuple) else (results,):
        if result is not None:
            array = np.asarray(result)
            whole[at] = ord(array.dtype.char)
            whole[at + 1] = array.ndim
            at += 2
            for _, length in enumerate(array.shape):
                whole[at] = length
                at += 1
            for element in array.flat:
                (inexact if array.dtype.kind in "fc" else whole)[at] = element
                at += 1


def unpack(whole, inexact):
    results, at = [], 0
    while whole[at]:
        dtype, start = np.dtype(chr(whole[at])), at + 2 + whole[at + 1]
        shape = tuple(whole[at + 2 : start])
        at = start + math.prod(shape)
        source = inexact if dtype.kind == "c" else inexact.real if dtype.kind == "f" else whole
        results.append(source[start:at].astype(dtype).reshape(shape))
    return results


def overwrite(results):
    for result in results if isinstance(results, tuple) else (results,):
        if isinstance(result, np.ndarray):
            result[...] = 1


def after_overwriting(results, operands):
    overwrite(operands)
    return results


SCOPE = {"np": np, "math": math, "cmath": cmath, "operator": operator}
SCOPE |= {each.__name__: each for each in (say, pack, overwrite, after_overwriting)}
SCOPE |= {} if missing("scipy") else {"special": importlib.import_module("scipy.special")}


@dataclass(frozen=True)
class Case:
    """An expression of `diets.OPERANDS`, and the listed differences from NumPy that it may show."""

    text: str
    dtypes: str = EVERY
    diet: object = None  # a function of `diets` that gives more rows
    like: str = ""  # the expression whose value is the right one, if not `text`
    refused: str = ""  # the dtypes that kernels lack it for
    lenient: str = ""  # the dtypes for which NumPy raises TypeError, and a kernel computes it all the same
    checked: bool = False  # it raises only under `boundscheck`
    inexact: bool = False  # it may be computed in double precision, and a complex overflow may end in other parts
    python: bool = False  # it gives Python's numbers, which have no dtype
    skip: tuple = ()  # the diets on which it differs

    @functools.cached_property
    def names(self):
        found = {node.id for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.Name)}
        return [name for name in OPERANDS if name in found] or ["i"]

    def rows(self, dtype, seed):
        rows = {} if self.diet is diets.numbers else diets.rows(dtype, seed)
        rows = {**rows, **(self.diet(dtype, self.names) if self.diet else {})}
        return {diet: {name: row[name] for name in self.names} for diet, row in rows.items() if diet not in self.skip}


def cases(texts, dtypes=EVERY, **allowances):
    """A case for each of `texts`, which semicolons divide, and for each choice of the `{this|that}` in it."""
    found = []
    for text in texts.split(";"):
        parts = [part.split("|") if k % 2 else [part] for k, part in enumerate(re.split("[{}]", text.strip()))]
        found += [Case("".join(choice), dtypes, **allowances) for choice in itertools.product(*parts)]
    return found


class Outcome(NamedTuple):
    results: list
    operands: list  # as the expression leaves them
    error: BaseException | None = None


def in_numpy(text, row, python=False):
    given = {name: value.copy() if value.ndim else value[()] for name, value in row.items()}
    given |= {name: value.item() for name, value in given.items() if not value.ndim and (python or name == "i")}
    try:
        with warnings.catch_warnings(action="ignore"):
            results = eval(_compiled(text), SCOPE | given)
    except Exception as error:
        return Outcome([], [], error)
    results = results if isinstance(results, tuple) else (results,)
    return Outcome([np.asarray(each) for each in results if each is not None], [*map(np.asarray, given.values())])


@functools.cache
def _compiled(text):
    return compile(text, "case", "eval")


@functools.lru_cache(4)
def _captured(text, names):
    return capture(define(f"def kernel({', '.join(names)}, whole, inexact):\n    pack({text}, whole, inexact)", SCOPE))


def lowered(text, row, boundscheck=False):
    cores = {name: tuple(OPERANDS[name][0]) for name in row}
    inputs = [Parameter(row[name].dtype, core, scalar=not core, weak=name == "i") for name, core in cores.items()]
    outputs = Parameter(np.dtype(np.int64), ("room",)), Parameter(np.dtype(np.complex128), ("room",))
    kernel = lower(_captured(text, tuple(row)), Interface(tuple(inputs), outputs, boundscheck=boundscheck))
    verify(kernel, Dialect.LOWERED)
    return kernel


def interpreted(text, rows, boundscheck=False):
    """The outcome for each row."""
    try:
        kernel = lowered(text, rows[0], boundscheck)
    except CompileError as error:
        return [Outcome([], [], error)] * len(rows)
    return [outcome(kernel, [value.copy() for value in row.values()]) for row in rows]


def outcome(kernel, operands):
    room = np.zeros(ROOM, np.int64), np.zeros(ROOM, np.complex128)
    try:
        error = interpret(kernel, [*operands, *room]).error
    except UndefinedBehaviour as undefined:
        error = undefined
    return Outcome([], [], error) if error else Outcome(unpack(*room), operands)


class Compiled:
    """Runs any of several cases on the target, at the price of one compilation.

    The kernel slices its operands to each row's lengths, since every small size would be compiled apart.
    """

    def __init__(self, chosen, dtype, seed=0, boundscheck=False):
        self.texts = [case.text for case in chosen]
        rows = [row for case in chosen for row in case.rows(dtype, seed).values()]
        self.dtypes = {name: value.dtype for row in rows for name, value in row.items()}
        self.room = max(5, *(length for row in rows for value in row.values() for length in value.shape))
        cores = {name: OPERANDS[name][0] for name in self.dtypes}
        lines = [f"def kernel({', '.join(cores)}, n, k, r, which, whole, inexact):"]
        lines += [f"    {name} = {name}[:{', :'.join(core)}]" for name, core in cores.items() if core]
        for number, text in enumerate(self.texts):
            lines += [f"    if which == {number}:", f"        pack({text}, whole, inexact)"]
        inputs = [f"({','.join(core)})" for core in (*cores.values(), "", "", "", "")]
        layout = f"{','.join(inputs)}->(room),(room)"
        self.ufunc = build(define("\n".join(lines), SCOPE), None, layout, boundscheck=boundscheck)

    def __call__(self, text, rows, boundscheck):
        return [self._run(self.texts.index(text), row) for row in rows]

    def _run(self, which, row):
        lengths, given, parts = dict.fromkeys("nkr", 0), {}, {}
        for name, dtype in self.dtypes.items():
            given[name] = np.zeros((self.room,) * len(OPERANDS[name][0]), dtype)
        for name, value in row.items():
            lengths |= dict(zip(OPERANDS[name][0], value.shape))
            parts[name] = given[name][(*map(slice, value.shape), ...)]
            parts[name][...] = value
        operands = [int(value) if name == "i" else value for name, value in given.items()]
        room = np.zeros(ROOM, np.int64), np.zeros(ROOM, np.complex128)
        try:
            self.ufunc(*operands, *lengths.values(), which, out=room)
        except CompileError:
            raise
        except Exception as error:
            return Outcome([], [], error)
        return Outcome(unpack(*room), list(parts.values()))


def differences(case, dtype, seed=0, run=interpreted, checks=()):
    """A sentence for each diet on which the kernel's values, dtypes, shapes or exception are not NumPy's."""
    rows = case.rows(dtype, seed)
    wanted = {diet: in_numpy(case.like or case.text, row, case.python) for diet, row in rows.items()}
    for boundscheck in checks or (False, True)[: 1 + case.checked]:
        # Without its check, a kernel may do anything with what NumPy refuses.
        taken = [diet for diet in rows if boundscheck or not (case.checked and wanted[diet].error)]
        for diet, got in zip(taken, run(case.text, [rows[diet] for diet in taken], boundscheck) if taken else ()):
            if isinstance(got.error, CompileError):
                if dtype.name not in case.refused.split() and any(not each.error for each in wanted.values()):
                    yield f"refused: {got.error}"
                return
            if dtype.name in case.refused.split():
                yield "listed as refused, but it compiles"
                return
            if dtype.name in case.lenient.split() and isinstance(wanted[diet].error, TypeError):
                continue
            if problem := difference(case, rows[diet], got, wanted[diet]):
                yield f"{diet}: {problem}\n    for {_shown(rows[diet])}"


def view_differences(case, dtype, seed=0):
    """A sentence if a write through a result reaches an operand in the kernel or in NumPy alone, or the other way."""
    rows = case.rows(dtype, seed)
    row = next((rows[diet] for diet in ("ties", "positive", "short") if diet in rows), None)
    if row is None or dtype.name in case.refused.split() or not any(each.ndim for each in row.values()):
        return
    if not any(each.ndim for each in in_numpy(case.text, row).results):
        return
    for text in f"overwrite({case.text})", f"after_overwriting({case.text}, ({', '.join(row)},))":
        want, (got,) = in_numpy(text, row), interpreted(text, [row])
        if want.error and isinstance(got.error, CompileError):
            continue  # it is read-only in both, so see whether it follows its operand
        if problem := difference(case, row, got, want):
            yield f"{text}: {problem}"
        return


def difference(case, row, got, want):
    if case.diet is diets.numbers and _is_beyond_kernels(want):
        return None if got.error is None or type(got.error) is type(want.error) else f"raises {got.error!r}"
    if got.error or want.error:
        same = type(got.error) is type(want.error)
        if same and isinstance(want.error, Said):
            same = repr(got.error) == repr(want.error)
        return None if same else f"gives {got.error or got.results!r}, not {want.error or want.results!r}"
    ours, theirs = got.results + got.operands, want.results + want.operands
    if len(ours) != len(theirs):
        return f"gives {len(got.results)} results, not {len(want.results)}"
    for k, (value, right) in enumerate(zip(ours, theirs)):
        what = "result" if k < len(got.results) else "operand"
        if value.shape != right.shape or (value.dtype != right.dtype and not case.python):
            return f"the {what} is {value.dtype}{list(value.shape)}, not {right.dtype}{list(right.shape)}"
        close = _close(case, value, right, row)
        if not close.all() and case.inexact and right.dtype.kind in "fc":
            for wide in in_numpy(case.like or case.text, _widened(row)).results[k : k + 1]:
                with np.errstate(all="ignore"):
                    close = close | _close(case, value, wide.astype(right.dtype), row)
        if not close.all():
            at = np.argwhere(~close)[:4] if close.size > 12 else None
            if at is None:
                return f"the {what} is {value.tolist()}, not {right.tolist()}"
            at = tuple(at.T)
            given = {name: each[at] for name, each in row.items() if each.shape == close.shape}
            return f"the {what} has {value[at].tolist()}, not {right[at].tolist()}, where {_shown(given)}"
    return None


def _is_beyond_kernels(want):
    """Whether Python raises over a number's value, or gives an integer that 64 bits do not hold."""
    return isinstance(want.error, ArithmeticError | ValueError) or any(each.dtype == object for each in want.results)


def _widened(row):
    return {name: value if name == "i" else value.astype(np.result_type(value, float)) for name, value in row.items()}


def _close(case, got, want, row):
    """For each element, whether it is right but for rounding."""
    if got.dtype.kind in "biu" and want.dtype.kind in "biu":
        return np.asarray(got == want.astype(got.dtype))  # Python's integers wrap too
    floats = [np.finfo(each.dtype) for each in (got, want, *row.values()) if each.dtype.kind in "fc"]
    coarsest = max(floats if case.python or case.inexact else floats[:1], key=lambda info: info.eps)
    tolerance = float(coarsest.eps) * (4 if coarsest.bits == 16 else 32)
    with np.errstate(all="ignore"):
        want = want.astype(got.dtype) if case.python and got.dtype.kind == want.dtype.kind else want
        is_complex = any(each.dtype.kind == "c" for each in (want, *row.values()))
        overflowed = (case.inexact and is_complex) & ~np.isfinite(got) & ~np.isfinite(want)
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        scale = np.where(np.isfinite(want), abs(want / 2) * 2, 0)
        if case.inexact or not case.diet:  # sums cancel, so errors are relative to what went into them
            scale = np.maximum(scale, scale.max(initial=0) * (scale.max(initial=0) < 1e4))
        allowed = tolerance * scale + 4 * float(coarsest.smallest_subnormal)
        parts = [(p == q) | (p != p) & (q != q) | (abs(p - q) <= allowed) for p, q in zip(*map(_parts, (got, want)))]
    return np.asarray(parts[0] & parts[1] | overflowed)


def _parts(z):
    return z.real, z.imag


def _shown(row):
    return ", ".join(f"{name}={value.tolist() if value.size <= 36 else '...'}" for name, value in row.items())
