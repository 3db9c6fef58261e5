"""Checks the derivatives of an expression of `tests/frontend/table.py` in the interpreter, also at special values."""

import re

import numpy as np

from gufunc.errors import CompileError
from gufunc.frontend import Interface, Parameter, capture
from gufunc.frontend.lower import lower
from gufunc.ir.interpret import UNINITIALISED
from tests.derive.compare import assert_slopes, assert_transposed, smooth_slopes
from tests.derive.support import Traced, directions
from tests.frontend import comparison, diets
from tests.support import define

# These get only the first diet. Some choose by equality or by order, and at a tie have the derivative of their choice.
# The factors of the rest jump or are not unique there, and `test_library.py` says what they give.
CHOOSING = re.compile(r"!=|(where|extract)\(a,|sort|partition|median|quantile|percentile|histogram|qr|eigh|\.U|@ u|fit")
NARROW = {"float16": "float64", "float32": "float64", "complex64": "complex128"}  # too coarse for differences


def rows(dtype):
    """For each diet, a value for every operand of the table. All but the first invite a shortcut."""
    plain = {name: diets.rows(dtype)["short"][name] for name in diets.OPERANDS} | {"i": np.array(2)}
    plain["h"] = plain["h"].astype("f8")

    def changed(change):
        return {name: np.asarray(change(x), x.dtype) if x.dtype.kind in "fc" else x for name, x in plain.items()}

    return {
        "positive": plain,
        "halves": changed(lambda x: np.round(4 * x - 4) / 2),
        "zeros": changed(np.zeros_like),
        "ones": changed(np.ones_like),
        "diagonal": changed(lambda x: x * np.eye(*x.shape[-2:]) if x.ndim > 1 else x * (abs(x) > 1)),
        "identity": changed(lambda x: np.eye(*x.shape) if x.ndim == 2 else np.arange(x.size).reshape(x.shape) - 1),
    }


def traced(text, row, room):
    """The results lie one after another in a complex vector."""
    source = f"def kernel({', '.join(row)}, out):\n    pack({text}, np.empty({room}, np.int64), out)"
    cores = {name: tuple(diets.OPERANDS[name][0]) for name in row}
    inputs = [Parameter(row[name].dtype, core, scalar=not core, weak=name == "i") for name, core in cores.items()]
    interface = Interface(tuple(inputs), (Parameter(np.dtype("c16"), ("room",)),), differentiable=True)
    return Traced(lower(capture(define(source, comparison.SCOPE)), interface), len(row), [(room,)])


def check(case, dtype, order=1, given=None):
    """Returns how many tangents were compared with differences, and a sentence for each diet that fails.

    At the second `order` it checks the derivatives of `vjp`, where that is smooth.
    """
    text = re.sub("|".join(NARROW), lambda match: NARROW[match[0]], case.text)
    if given is None:
        given = dict(list(rows(np.dtype(dtype)).items())[: 1 if CHOOSING.search(text) else None])
    given = {diet: {name: row[name] for name in case.names} for diet, row in given.items()}
    wanted = {diet: comparison.in_numpy(text, row) for diet, row in given.items()}
    given = {diet: row for diet, row in given.items() if not wanted[diet].error}
    results = [each.results for each in wanted.values()]
    if not any(each.dtype.kind in "fc" for found in results for each in found):
        return 0, []
    first = next(iter(given.values()))
    try:
        comparison.lowered(text, first)
    except CompileError:  # kernels lack the function itself
        return 0, []
    room = 8 + max(sum(2 + each.ndim + each.size for each in found) for found in results)
    kernel, rng, count, failures = traced(text, first, room), np.random.default_rng(0), 0, []
    varied, points = tuple(range(len(first))), {diet: list(row.values()) for diet, row in given.items()}
    if order == 2:
        kernel, seeds = kernel.derived(list(first.values()), True), directions([np.zeros(room, "c16")] * 2, rng)
        points = {diet: inputs + seeds for diet, inputs in points.items()}
    jvp, vjp = (kernel.derived(next(iter(points.values())), reverse, varied) for reverse in (False, True))
    for diet, inputs in points.items():
        tangents, others = ([t * (k in varied) for k, t in enumerate(directions(inputs, rng))] for _ in range(2))
        try:
            outputs, slopes = kernel(*inputs), smooth_slopes(kernel, inputs, tangents, others)
        except (ValueError, ArithmeticError):  # it lies at the edge of the function's domain
            continue
        tangents, cotangents = tangents[: len(varied)], directions(outputs, rng)
        pushed = jvp(*inputs, *tangents, first=UNINITIALISED)
        pulled = vjp(*inputs, *outputs, *cotangents, first=UNINITIALISED)
        try:
            count += assert_slopes(pushed, slopes)
            is_smooth = not any(np.isnan(slope).any() for slope, _ in slopes)
            if not assert_transposed(pushed, cotangents, pulled, tangents) and is_smooth:
                raise AssertionError("vjp is not finite")
        except AssertionError as error:
            failures.append(f"{diet}: {error}")
    return count, failures
