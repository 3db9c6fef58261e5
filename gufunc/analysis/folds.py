"""Recognises each variable that a loop carries, or leaves behind, as part of a fold."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gufunc.analysis import algebra, extremes
from gufunc.analysis.accesses import accesses
from gufunc.analysis.flow import Flow, Site
from gufunc.ir import walk
from gufunc.ir.nodes import INDEX, Assign, Body, Buffer, Const, Expr, Fold, If, Line, Stmt, Var
from gufunc.ir.ops import all_of, const, op

NEVER = const(-(2**63))  # the position of a state that no iteration has changed
_NAMES = {"add": "sum", "mul": "product", "bitand": "and", "bitor": "or", "bitxor": "xor"}


class Serial(Exception):
    """The iterations of a loop must run in turn."""

    def __init__(self, reason: str, line: Line | None) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class Match:
    """A fold, and what the loop needs in order to keep it."""

    fold: Fold
    updates: list[Site]  # the statements that make it up
    inputs: list[Expr]  # what they read besides the fold's own state
    setup: Body = ()  # before the loop
    steps: dict[int, Body] = field(default_factory=dict)  # by a statement's id, what replaces it
    regroups_floats: bool = False
    hazardous: bool = False  # the steps set `hazard` on data that must be redone in turn

    @property
    def line(self) -> Line | None:
        return _line(self.updates)


@dataclass(frozen=True)
class Matcher:
    flow: Flow
    buffers: Mapping[str, Buffer]
    position: Var  # grows with each iteration
    hazard: Var

    def matches(self, carried: set[Var], outliving: set[Var]) -> list[Match]:
        found = [match for var in walk.in_order(carried) if (match := self._extreme(var, carried | outliving))]
        for var in walk.in_order(carried | outliving):
            if not any(var in match.fold.state for match in found):
                updates = self._updates(var)
                match = self._associative(var, updates) or self._last(var, updates) or self._linear(var, updates)
                if match is None or var in self.flow.of(*match.inputs):
                    raise Serial(f"{label(var)} depends on its earlier value, and is no fold", _line(updates))
                found.append(match)
        return found

    def _updates(self, var: Var) -> list[Site]:
        return [site for site in self.flow.sites if isinstance(site.statement, Assign) and site.statement.var == var]

    def _associative(self, var: Var, updates: list[Site]) -> Match | None:
        names = {algebra.operation(_value(site), var) for site in updates}
        if len(names) != 1 or (name := names.pop()) is None:
            return None
        combine = Assign(var, op(name, var, _other(var)))
        fold = Fold(_NAMES[name], (var,), (algebra.neutral(name, var.dtype),), (_other(var),), (combine,))
        fold = replace(fold, idempotent=name in ("bitand", "bitor"))
        return Match(fold, updates, _inputs(updates, var), regroups_floats=var.dtype.kind in "fc")

    def _last(self, var: Var, updates: list[Site]) -> Match | None:
        values = [_value(site) for site in updates]
        if var in self.flow.of(*values):
            return None
        inputs = [*values, *(control for site in updates for control in site.controls)]
        if len(set(values)) == 1 and isinstance(values[0], Const) and var.dtype.kind in "biu":
            take = If(op("eq", _other(var), values[0]), (Assign(var, values[0]),))
            return Match(Fold("flag", (var,), (var,), (_other(var),), (take,), idempotent=True), updates, inputs)
        at = self._at(var)
        fold = _selection("last value", (var, at), op("gt", _other(at), at))
        return Match(fold, updates, inputs, (Assign(at, NEVER),), self._positioned(updates, at))

    def _linear(self, var: Var, updates: list[Site]) -> Match | None:
        """`s = a * s + b`. Integers wrap alike in any grouping, but powers of a float `a` may overflow or vanish."""
        floats = var.dtype.kind == "f" and var.dtype.itemsize >= 4
        if not floats and var.dtype.kind not in "iu":
            return None
        gain, a, one = Var(f"{var.name}.gain", var.dtype), Var(f"{var.name}.factor", var.dtype), const(1, var.dtype)
        tame = op("bitand", op("le", op("abs", a), one), op("isfinite", var))
        steps: dict[int, Body] = {}
        for site in updates:
            if (factor := algebra.factor(_value(site), var)) is None:
                return None
            step = Assign(a, factor), site.statement, Assign(gain, op("mul", gain, a))
            steps[id(site.statement)] = (*step, self._warn(op("not", tame))) if floats else step
        scaled = (
            op("fma", _other(gain), var, _other(var))
            if floats
            else op("add", op("mul", _other(gain), var), _other(var))
        )
        combine = Assign(var, scaled), Assign(gain, op("mul", gain, _other(gain)))
        seed = algebra.neutral("add", var.dtype), one
        fold = Fold("linear recurrence", (var, gain), seed, (_other(var), _other(gain)), combine, scan=True)
        return Match(fold, updates, _inputs(updates, var), (Assign(gain, one),), steps, floats, floats)

    def _extreme(self, best: Var, state: set[Var]) -> Match | None:
        """`if x > best: best = x`, with the variables that are assigned along with it and nowhere else."""
        updates = self._updates(best)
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
        assignments = [site for var in (best, *along) for site in self._updates(var)]
        inputs = [*(value for found in judged if found for value in found[1]), *map(_value, assignments)]
        if self.flow.of(*inputs) & {best, *along}:
            return None
        other, at = _other(best), self._at(best)
        table = preference.table(False)
        if not floats and not along and table[0][1] != table[1][0]:  # equal integers need no order
            return Match(
                _selection("extreme", (best,), preference.prefers(other, best)), branches + assignments, inputs
            )
        wins, holds = preference.prefers(other, best), preference.prefers(best, other)
        fold = _selection("extreme", (best, *along, at), op("select", op("gt", _other(at), at), wins, op("not", holds)))
        match = Match(fold, branches + assignments, inputs, (Assign(at, NEVER),), self._positioned(updates, at))
        if floats and not extremes.regroups(preference.table(True)):
            match.hazardous, match.setup = True, (*match.setup, self._warn(op("isnan", best)))
            for update in updates:  # a NaN does harm only where it is taken, and a comparison takes it always or never
                match.steps[id(update.statement)] += (self._warn(op("isnan", best)),)
        return match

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
        own = self._updates(var)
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

    def _positioned(self, updates: list[Site], at: Var) -> dict[int, Body]:
        return {id(site.statement): (site.statement, Assign(at, self.position)) for site in updates}

    def _warn(self, test: Expr) -> Stmt:
        return Assign(self.hazard, op("bitor", self.hazard, test))


def any_of(flag: Var) -> Fold:
    combine = Assign(flag, op("bitor", flag, _other(flag)))
    return Fold("or", (flag,), (flag,), (_other(flag),), (combine,), idempotent=True)


def label(var: Var) -> str:
    """As the user knows it, without what the stages add to a name."""
    return repr(re.sub(r"(_\d+)?(\..*)?$", "", var.name, count=1))


def _line(updates: list[Site]) -> Line | None:
    """A variable that is only assigned to itself has no updates."""
    return updates[0].statement.line if updates else None


def _other(var: Var) -> Var:
    return Var(f"{var.name}.other", var.dtype)


def _value(site: Site) -> Expr:
    assert isinstance(site.statement, Assign)
    return site.statement.value


def _inputs(updates: list[Site], var: Var) -> list[Expr]:
    values = [walk.substitute(_value(site), {var: const(0, var.dtype)}) for site in updates]
    return [*values, *(control for site in updates for control in site.controls)]


def _selection(kind: str, state: tuple[Var, ...], takes_other: Expr) -> Fold:
    """A fold that keeps one piece's state whole. Every piece starts from the incoming state."""
    take = If(takes_other, tuple(Assign(var, _other(var)) for var in state))
    return Fold(kind, state, state, tuple(map(_other, state)), (take,), idempotent=True)
