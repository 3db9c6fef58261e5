"""Which buffers a body overwrites whole before it reads them, so that what they held does not matter."""

from __future__ import annotations

from collections.abc import Iterable

from gufunc.analysis.compaction import filled_up_to
from gufunc.ir.affine import Polynomial, polynomial
from gufunc.ir.facts import Facts
from gufunc.ir.nodes import Assign, Body, Buffer, Effect, Expr, For, If, Op, Raise, Select, Sort, Store, Var, While
from gufunc.ir.ops import const, is_op, op
from gufunc.ir.walk import assigned, breaks, in_order, loads, operands, read, rewrite_expressions, statements, variables

Span = tuple[Polynomial, Polynomial]  # from the first index up to, but not including, the second
Region = tuple[str, tuple[Span, ...]]


def overwritten(body: Body, buffers: Iterable[Buffer], facts: Facts) -> frozenset[str]:
    whole = [(buffer.name, tuple((polynomial(0), polynomial(n)) for n in buffer.shape)) for buffer in buffers]
    counters = {statement.counter for statement in statements(body) if isinstance(statement, For)}
    cover = _Cover(whole, assigned(body) - counters)
    regions = cover.after(body, [], facts)
    return frozenset(region[0] for region in whole if _within(region, regions, facts)) - cover.read_early


class _Cover:
    def __init__(self, whole: list[Region], changing: set[Var]) -> None:
        self.whole, self.changing = whole, changing
        self.read_early: set[str] = set()

    def after(self, body: Body, regions: list[Region], facts: Facts) -> list[Region]:
        """The regions that are certainly written after `body`, if `regions` are before it."""
        for place, statement in enumerate(body):
            for load in loads(*operands(statement)):
                everything = [region for region in self.whole if region[0] == load.buffer]
                if not any(_within(r, regions, facts) for r in [*everything, _point(load.buffer, load.index)]):
                    self.read_early.add(load.buffer)
            match statement:
                case Store() if self._stable(*statement.index):
                    regions = _joined(regions, _point(statement.buffer, statement.index))
                case If():
                    then, orelse = (self.after(arm, regions, facts) for arm in (statement.then, statement.orelse))
                    regions = [r for r in then if _within(r, orelse, facts)]
                    regions += [r for r in orelse if r not in regions and _within(r, then, facts)]
                case For():
                    regions = self._after_loop(statement, regions, facts)
                    if found := self._compaction(statement, body[:place], body[place + 1 :]):
                        return self._after_compaction(*found, body[place + 1 :], regions, facts)
                case While():
                    self.after(statement.body, regions, facts)
                case Sort() | Select():
                    self.read_early.add(statement.keys)
                case Effect(action=Raise()):
                    regions = self.whole  # an error leaves the outputs unspecified
                case Effect():
                    self.read_early |= read((statement,)) - {load.buffer for load in loads(*statement.args)}
        return regions

    def _after_loop(self, loop: For, regions: list[Region], facts: Facts) -> list[Region]:
        each = self.after(loop.body, regions, facts.inside(loop))
        if breaks(loop.body) or not self._stable(loop.start, loop.stop):
            return regions
        for name, spans in [region for region in each if region not in regions]:
            moving = [d for d, (a, b) in enumerate(spans) if loop.counter in variables(*a.atoms, *b.atoms)]
            if not moving and facts.at_most(polynomial(loop.start) + 1, loop.stop):
                regions = _joined(regions, (name, spans))
            elif len(moving) == 1 and (swept := _swept(spans[moving[0]], loop, facts)):
                regions = _joined(regions, (name, (*spans[: moving[0]], swept, *spans[moving[0] + 1 :])))
        return regions

    def _compaction(self, loop: For, before: Body, after: Body) -> tuple[Var, list[str]] | None:
        """A count that starts from zero and that only the loop changes, and the vectors that it fills up to there."""
        for count in in_order(self.changing & assigned(loop.body) - assigned(after)):
            last = next((statement for statement in reversed(before) if count in assigned((statement,))), None)
            if last == Assign(count, const(0)):
                vectors = (name for name, spans in self.whole if len(spans) == 1)
                if filled := [name for name in vectors if filled_up_to(loop.body, name, count)]:
                    return count, filled
        return None

    def _after_compaction(
        self, count: Var, filled: list[str], rest: Body, regions: list[Region], facts: Facts
    ) -> list[Region]:
        """The `rest` of the body may fill what the compaction leaves, as `out[count:] = 0` does."""
        final = Var(f"{count.name}.final", count.dtype)

        def settled(value: Expr) -> Expr:
            is_count = isinstance(value, Op) and value.args[:1] == (final,)
            unchanged = is_count and (is_op(value, "wrap") or value == op("max", final, 0))
            return final if value == count or unchanged else value

        facts = facts.given(final, 0)
        for name in filled:
            regions = _joined(regions, (name, ((polynomial(0), polynomial(final)),)))
        regions = self.after(rewrite_expressions(rest, settled), regions, facts)
        complete = [region for region in self.whole if region not in regions and _within(region, regions, facts)]
        return [region for region in regions if final not in _variables(region)] + complete

    def _stable(self, *values: Expr) -> bool:
        return not loads(*values) and not variables(*values) & self.changing


def _variables(region: Region) -> set[Var]:
    return variables(*(atom for span in region[1] for end in span for atom in end.atoms))


def _point(buffer: str, index: tuple[Expr, ...]) -> Region:
    return buffer, tuple((polynomial(i), polynomial(i) + 1) for i in index)


def _swept(span: Span, loop: For, facts: Facts) -> Span | None:
    """The union of `span` over the loop, if one iteration's span ends where the next one's begins."""
    low, high = span
    slope, width = low.slope(loop.counter), high - low
    if slope is None or slope != high.slope(loop.counter) or not facts.nonnegative(width):
        return None
    base = low.split(loop.counter)[1]
    if slope == width:
        return base + slope * loop.start, base + slope * loop.stop
    return (base + slope * loop.stop + width, base + slope * loop.start + width) if slope == -width else None


def _within(region: Region, regions: list[Region], facts: Facts) -> bool:
    return any(
        name == region[0]
        and all(facts.at_most(c, a) and facts.at_most(b, d) for (a, b), (c, d) in zip(region[1], spans))
        for name, spans in regions
    )


def _joined(regions: list[Region], new: Region) -> list[Region]:
    """`regions` with `new`, which is merged into any that it continues."""
    name, spans = new
    for old in regions:
        different = [d for d, span in enumerate(spans) if span != old[1][d]] if old[0] == name else []
        if len(different) == 1:
            d = different[0]
            for (low, middle), (join, high) in (spans[d], old[1][d]), (old[1][d], spans[d]):
                if middle == join:
                    rest = [region for region in regions if region != old]
                    return _joined(rest, (name, (*spans[:d], (low, high), *spans[d + 1 :])))
    return regions if new in regions else [*regions, new]
