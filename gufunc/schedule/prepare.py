"""Brings a kernel into the form that schedules start from, for one class of sizes."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gufunc.analysis.lines import fitted_to_counts, line_loops
from gufunc.analysis.loops import Verdict, judge
from gufunc.ir import walk
from gufunc.ir.evaluate import EXACT, evaluate
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Body, Buffer, Effect, Expr, If, Kernel, Load, Op, Raise, Space, Var, size
from gufunc.ir.ops import COMPARISONS, FALSE, TRUE, const, is_op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.properties import cached_property
from gufunc.schedule.classes import CallClass, SizeClass, capacities, facts_of
from gufunc.schedule.specialise import specialised
from gufunc.transform.contract import contract_all, contract_sums
from gufunc.transform.interchange import interchange
from gufunc.transform.merge import merge_loops
from gufunc.transform.promote import promote_in_loops, promote_scalars
from gufunc.transform.restructure import CPU_REWRITES, REWRITES, Rewrite, restructure
from gufunc.transform.simplify import reduced, simplify, tidy
from gufunc.transform.structure import structure

Outcomes = tuple[tuple[Expr, bool], ...]


class Rounding(enum.Enum):
    """How far float arithmetic may depart from the source."""

    STRICT = enum.auto()
    REGROUPED = enum.auto()  # folds and recurrences may be regrouped
    FUSED = enum.auto()  # and the steps of sums fused
    FAST = enum.auto()  # and every other multiply-add too


@dataclass(frozen=True, eq=False)
class PreparedKernel:
    """The serial code of one row, and the verdict on each of its loops."""

    name: str
    buffers: Mapping[str, Buffer]
    body: Body
    facts: Facts
    verdicts: Mapping[Var, Verdict]
    by_value: tuple[Var, ...]  # the operands that are parameters
    original: PreparedKernel | None = None  # before its loops were restructured, if any were
    for_cpu: PreparedKernel | None = None  # with only the rewrites that a CPU's vectors repay, if any applied

    @property
    def in_order(self) -> PreparedKernel:
        """The better code for one thread: restructured loops do more work, so that lanes can share it."""
        return self.original or self

    @cached_property
    def lines(self) -> Mapping[Var, frozenset[str]]:
        """The loops that are serial only for the temporaries in which they sort, with those temporaries."""
        return line_loops(self.body, self.buffers, self.facts)

    @property
    def operands(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.space == Space.OPERAND]


def prepare(
    kernel: Kernel, call: CallClass, values: Mapping[str, int] | None, rounding: Rounding, cuda: bool = False
) -> PreparedKernel:
    """Checks on sizes alone are settled here, so that a kernel whose shapes are right cannot raise.

    Without `values`, they are left to run time.
    """
    kernel = specialised(kernel, {each.var: values[each.var.name] for each in call.sizes} if values else {})
    sizes, pairs = call.sizes, zip(kernel.buffers, call.operands)
    by_value = tuple(Var(buffer.name, buffer.dtype) for buffer, operand in pairs if operand.by_value)
    prepared = _prepared(kernel, sizes, by_value, (), rounding, cuda)
    if values is None:
        return prepared
    outcomes = tuple((test, bool(evaluate(test, values))) for test in _size_checks(prepared.body, sizes))
    return _prepared(kernel, sizes, by_value, outcomes, rounding, cuda) if outcomes else prepared


def _size_checks(body: Body, sizes: tuple[SizeClass, ...]) -> list[Expr]:
    """The comparisons of sizes that stand in the test of a branch that raises."""
    known, found = {each.var for each in sizes}, []
    for branch in walk.statements(body):
        if isinstance(branch, If) and any(
            isinstance(s, Effect) and isinstance(s.action, Raise) for s in branch.then + branch.orelse
        ):
            found += [part for part in walk.subexpressions(branch.test) if is_op(part, *COMPARISONS)]
    exact = (
        test for test in found if all(part.name in EXACT for part in walk.subexpressions(test) if isinstance(part, Op))
    )
    return list(dict.fromkeys(test for test in exact if walk.variables(test) <= known and not walk.loads(test)))


@functools.lru_cache(maxsize=512)
@compiler_pass(Dialect.PREPARED)
def _prepared(
    kernel: Kernel,
    sizes: tuple[SizeClass, ...],
    by_value: tuple[Var, ...],
    outcomes: Outcomes,
    rounding: Rounding,
    cuda: bool,
) -> PreparedKernel:
    facts, strict = facts_of(sizes), rounding is Rounding.STRICT
    fixed: dict[Var, Expr] = {each.var: const(each.least) for each in sizes if each.least == each.most}
    values = {Load(var.name, (), var.dtype): var for var in by_value}
    body = structure(
        walk.redirect(walk.substitute_all(kernel.body, fixed), lambda element: values.get(element, element))
    )
    body = simplify(promote_scalars(contract_all(body) if rounding is Rounding.FAST else body, kernel.buffers), facts)
    equal = _equal_sizes(outcomes)
    settled = {test: TRUE if holds else FALSE for test, holds in outcomes}
    body = walk.substitute_all(walk.rewrite_expressions(body, lambda value: settled.get(value, value)), equal)
    given = {length: size(name) for name, length in capacities(kernel)}

    def sized(buffer: Buffer) -> Buffer:
        lengths = (walk.substitute(walk.substitute(given.get(n, n), fixed), equal) for n in buffer.shape)
        return replace(buffer, shape=tuple(reduced(length, facts) for length in lengths))

    buffers = {buffer.name: sized(buffer) for buffer in kernel.buffers}

    def is_parallel(code: Body, counter: Var) -> bool:
        return judge(code, buffers, facts, strict)[counter].parallel is not None

    if cuda:  # threads want maps outermost, where the CPU's vectors want them innermost
        body = interchange(tidy(body, facts), facts)
    body = simplify(promote_in_loops(tidy(body, facts), buffers, facts), facts)
    body = simplify(merge_loops(body, buffers, is_parallel), facts)
    buffers = fitted_to_counts(body, buffers, facts) if cuda else buffers
    written = _judged(PreparedKernel(kernel.name, buffers, body, facts, {}, by_value), rounding)
    kernel_for_cpu = written if cuda else _restructured(written, rounding, CPU_REWRITES)
    spread = _restructured(written, rounding, REWRITES)
    return spread if kernel_for_cpu is written else replace(spread, for_cpu=kernel_for_cpu)


def _judged(kernel: PreparedKernel, rounding: Rounding) -> PreparedKernel:
    body, strict = kernel.body, rounding is Rounding.STRICT
    verdicts = judge(body, kernel.buffers, kernel.facts, strict)
    if rounding is Rounding.FUSED and (fused := contract_sums(body, verdicts)) != body:
        body, verdicts = fused, judge(fused, kernel.buffers, kernel.facts, strict)
    return replace(kernel, body=body, verdicts=verdicts)


def _restructured(kernel: PreparedKernel, rounding: Rounding, rewrites: tuple[Rewrite, ...]) -> PreparedKernel:
    buffers = dict(kernel.buffers)
    body = restructure(kernel.body, buffers, kernel.facts, kernel.verdicts, rounding is Rounding.STRICT, rewrites)
    if body == kernel.body:
        return kernel
    body = simplify(body, kernel.facts)
    used = walk.read(body) | walk.written(body) | kernel.buffers.keys()
    buffers = {name: buffer for name, buffer in buffers.items() if name in used}
    return _judged(replace(kernel, buffers=buffers, body=body, original=kernel), rounding)


def _equal_sizes(outcomes: Outcomes) -> dict[Var, Expr]:
    """One name for the sizes that a check has found equal."""
    equal: dict[Var, Expr] = {}
    for test, holds in outcomes:
        if isinstance(test, Op) and test.name == ("eq" if holds else "ne"):
            left, right = (walk.substitute(side, equal) for side in test.args)
            for var, value in (right, left), (left, right):
                if isinstance(var, Var) and var not in walk.variables(value):
                    equal = {old: walk.substitute(new, {var: value}) for old, new in equal.items()} | {var: value}
                    break
    return equal
