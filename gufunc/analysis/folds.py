"""Recognises each variable that a loop carries, or leaves behind, as part of a fold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gufunc.analysis import algebra, extremes
from gufunc.analysis.accesses import accesses
from gufunc.analysis.clamped import clamped
from gufunc.analysis.flow import Flow, Site
from gufunc.analysis.hazards import Hazard
from gufunc.analysis.linear import linear
from gufunc.analysis.match import Additions, Match, Serial, assignment, controls, first_line, label, others
from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Assign, Buffer, Const, Expr, Fold, For, If, Var
from gufunc.ir.ops import all_of, const, op

NEVER = const(-(2**63))  # the position of a state that no iteration has changed
_NAMES = {"add": "sum", "mul": "product", "bitand": "and", "bitor": "or", "bitxor": "xor"}
_NO_FOLD = "update it by +, *, min or max, or linearly, and keep its running value out of the tests that decide how"


@dataclass(frozen=True)
class Matcher:
    loop: For
    flow: Flow
    buffers: Mapping[str, Buffer]
    position: Var  # grows with each iteration
    hazard: Hazard

    def matches(self, carried: set[Var], outliving: set[Var]) -> list[Match]:
        found = [match for var in walk.in_order(carried) if (match := self._extreme(var, carried | outliving))]
        for var in walk.in_order(carried | outliving):
            matched = {each for match in found for each in match.fold.state}
            if var in matched:
                continue
            cycle, updates = self.flow.cycle(var), self.flow.assignments(var)
            match = self._associative(var, updates) or self._last(var, updates) if len(cycle) == 1 else None
            if match is None and matched.isdisjoint(cycle):
                match = self._recurrence(cycle)
            if match is None:
                raise Serial(
                    f"{label(var)} depends on its earlier value, and is no fold", first_line(updates), _NO_FOLD
                )
            found.append(match)
        return found

    def _recurrence(self, cycle: list[Var]) -> Match | None:
        match = linear(cycle, self.loop, self.flow, self.hazard)
        return match or (clamped(cycle[0], self.loop, self.flow, self.hazard) if len(cycle) == 1 else None)

    def _associative(self, var: Var, updates: list[Site]) -> Match | None:
        names = {algebra.operation(_value(site), var) for site in updates}
        terms = (walk.substitute(_value(site), {var: const(0, var.dtype)}) for site in updates)
        needs = self.flow.of(*terms, *controls(updates))
        if len(names) != 1 or (name := names.pop()) is None or var in needs:
            return None
        fold = Fold(
            (var,),
            (algebra.neutral(name, var.dtype),),
            (_other(var),),
            (Assign(var, op(name, var, _other(var))),),
            idempotent=name in ("bitand", "bitor"),
            inexact=var.dtype.kind in "fc",
        )
        return Match(_NAMES[name], fold, updates, needs, multiplies=fold.inexact and name == "mul")

    def _last(self, var: Var, updates: list[Site]) -> Match | None:
        values = [_value(site) for site in updates]
        needs = self.flow.of(*values, *controls(updates))
        if var in needs:
            return None
        if len(set(values)) == 1 and isinstance(values[0], Const) and var.dtype.kind in "biu":
            take = If(op("eq", _other(var), values[0]), (Assign(var, values[0]),))
            return Match("flag", Fold((var,), (var,), (_other(var),), (take,), idempotent=True), updates, needs)
        at = self._at(var)
        fold = _selection((var, at), op("gt", _other(at), at))
        return Match("last value", fold, updates, needs, self._keeping_position(updates, at))

    def _extreme(self, best: Var, state: set[Var]) -> Match | None:
        """`if x > best: best = x`, with the variables that are assigned along with it and nowhere else."""
        updates = self.flow.assignments(best)
        branches = [site for site in self.flow.sites if any(site.statement is update.parent for update in updates)]
        if len(branches) != len(updates):
            return None
        judged = [self._judge(best, update, branch) for update, branch in zip(updates, branches)]
        preferences = [found[0] for found in judged if found]
        floats = best.dtype.kind == "f"
        if len(preferences) != len(updates) or len({found.table(floats) for found in preferences}) != 1:
            return None
        preference = preferences[0]
        if not extremes.regroups(preference.table(False)):
            return None
        along = [var for var in walk.in_order(state - {best}) if self._goes_with(var, best, updates)]
        assignments = [site for var in (best, *along) for site in self.flow.assignments(var)]
        inputs = [*(value for found in judged if found for value in found[1]), *map(_value, assignments)]
        needs = self.flow.of(*inputs)
        if needs & {best, *along}:
            return None
        other, at, table = _other(best), self._at(best), preference.table(False)
        wins, holds = preference.prefers(other, best), preference.prefers(best, other)
        if not floats and not along and table[0][1] != table[1][0]:  # equal integers need no order
            match = Match("extreme", _selection((best,), wins), branches + assignments, needs, speculative=True)
            if table[0][1] and all(map(self._is_counter, map(_value, updates))):
                match.finds_first = True
            return match
        fold = _selection((best, *along, at), op("select", op("gt", _other(at), at), wins, op("not", holds)))
        code = self._keeping_position(updates, at)
        hazardous = floats and not extremes.regroups(preference.table(True))
        if hazardous:
            code.setup += (self.hazard.when(op("isnan", best)),)
            for update in updates:  # a NaN does harm only where it is taken, and a comparison takes it always or never
                code.put_behind(update.statement, self.hazard.when(op("isnan", best)))
        match = Match("extreme", fold, branches + assignments, needs, code, hazardous=hazardous, speculative=True)
        if not hazardous and extremes.needs_no_positions(preference.table(floats)):
            match.in_order = _selection((best, *along), wins), Additions()
        return match

    def _is_counter(self, value: Expr) -> bool:
        """Or a temporary that is only ever assigned the counter."""
        sites = self.flow.assignments(value) if isinstance(value, Var) and value not in self.flow.of(value) else []
        return all(each == self.loop.counter for each in [*map(_value, sites)] or [value])

    def _judge(self, best: Var, update: Site, branch: Site) -> tuple[extremes.Preference, list[Expr]] | None:
        """The preference of a branch that replaces `best`, and the other guards on it."""
        test = branch.statement
        if not isinstance(test, If) or not any(statement is update.statement for statement in test.then):
            return None
        parts, candidate = extremes.conjuncts(test.test), _value(update)
        comparing = [part for part in parts if best in walk.variables(part)]
        preference = extremes.preference(all_of(*comparing), candidate, best) if comparing else None
        changed = walk.variables(candidate) & walk.assigned(test.then) or walk.written(test.then) & walk.read(
            (update.statement,)
        )
        if preference is None or changed or not self._may_speculate(branch, parts, best, [candidate]):
            return None
        return preference, [*branch.controls, *(part for part in parts if part not in comparing)]

    def _goes_with(self, var: Var, best: Var, updates: list[Site]) -> bool:
        own = self.flow.assignments(var)
        if len(own) != len(updates) or self.flow.of(*map(_value, own)):
            return False
        for site, update in zip(own, updates):
            branch = update.parent
            assert isinstance(branch, If)
            if not any(statement is site.statement for statement in branch.then):
                return False
            if not self._may_speculate(update, extremes.conjuncts(branch.test), best, [_value(site)]):
                return False
        return True

    def _may_speculate(self, site: Site, parts: list[Expr], best: Var, values: list[Expr]) -> bool:
        """A piece's record need not be the row's, so what a record loads must be safe to load anyway."""
        first = next(k for k, part in enumerate(parts) if best in walk.variables(part))
        tests = tuple(If(part, ()) for part in parts[: first + 1])
        loaded = {access.element for access in accesses(tests) if access.certain}
        risky = [load for load in walk.loads(*parts[first:], *values) if load not in loaded]
        return all(site.facts.contains(self.buffers[load.buffer].shape, load.index) for load in risky)

    def _at(self, var: Var) -> Var:
        return Var(f"{var.name}.{self.position.name}", INDEX)

    def _keeping_position(self, updates: list[Site], at: Var) -> Additions:
        code = Additions(setup=(Assign(at, NEVER),))
        for site in updates:
            code.put_behind(site.statement, Assign(at, self.position))
        return code


def any_of(flag: Var) -> Fold:
    combine = Assign(flag, op("bitor", flag, _other(flag)))
    return Fold((flag,), (flag,), (_other(flag),), (combine,), idempotent=True)


def _other(var: Var) -> Var:
    return others([var])[0]


def _value(site: Site) -> Expr:
    return assignment(site).value


def _selection(state: tuple[Var, ...], takes_other: Expr) -> Fold:
    """A fold that keeps one piece's state whole. Every piece starts from the incoming state."""
    take = If(takes_other, tuple(Assign(var, _other(var)) for var in state))
    return Fold(state, state, others(state), (take,), idempotent=True)
