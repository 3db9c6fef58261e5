"""Linear recurrences: each iteration maps a state of a few numbers to `gain @ state + offset`.

The gain is the derivative of the state with respect to its incoming value, so it is found by differentiating the body,
however that is spelled. A piece of the loop then keeps the state that it reaches from a fixed origin, and its gain.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gufunc.analysis.algebra import keeps
from gufunc.analysis.flow import Flow
from gufunc.analysis.hazards import Hazard, out_of_range, safe_range
from gufunc.analysis.liveness import computing, exposed
from gufunc.analysis.match import Additions, Match, assignment, controls, derived, others
from gufunc.ir import walk
from gufunc.ir.affine import plus
from gufunc.ir.nodes import INDEX, Assign, Body, Break, Expr, Fold, For, If, Op, Var, While
from gufunc.ir.ops import TRUE, all_of, cast, const, op

MOST_VARIABLES = 4
_MOST_GAIN = 256  # what a rounding error may be multiplied by, and how far a state may fall below its origin
_PROBED = 16  # iterations that show whether a row begins as a constant one does


class _NotLinear(Exception):
    pass


def linear(state: list[Var], loop: For, flow: Flow, hazard: Hazard) -> Match | None:
    """`state` holds variables that all depend on each other."""
    dtype = state[0].dtype
    floats = dtype.kind == "f" and dtype.itemsize >= 4
    if len(state) > MOST_VARIABLES or any(var.dtype != dtype for var in state) or not (floats or dtype.kind in "iu"):
        return None
    updates = flow.feeding(state)
    if flow.of(*controls(updates)) & set(state):
        return None
    recurrence = _Recurrence(state, flow)
    try:
        code = recurrence.gain_code(map(assignment, updates))
    except _NotLinear:
        return None
    if floats:
        code.setup += recurrence.choose_origin(loop)
        recurrence.guard(list(map(assignment, updates)), loop, code, hazard)
    needs = set().union(*map(flow.into, updates)) - set(state)
    return Match("linear recurrence", recurrence.fold(), updates, needs, code, hazardous=floats)


def uniform_gains(loop: For) -> list[Var]:
    """Those gains of a parallel loop's folds that every iteration multiplies by the same factors."""
    found: list[Var] = []
    for fold in loop.folds or ():
        code = computing(loop.body, fold.gains)
        if not walk.read(code) and not exposed(code) & walk.assigned((loop,)) - set(fold.gains):
            found += fold.gains
    return found


class _Recurrence:
    def __init__(self, state: list[Var], flow: Flow) -> None:
        self.state, self.flow, self.dtype = state, flow, state[0].dtype
        self.floats = self.dtype.kind == "f"
        self.zero, self.one = const(0, self.dtype), const(1, self.dtype)
        self.identity = {self._slope(var, by): self.one if var == by else self.zero for var in state for by in state}

    def _slope(self, var: Var, by: Var) -> Var:
        return Var(f"{var.name}.by.{by.name}", self.dtype)

    def _reads_state(self, value: Expr) -> bool:
        return not self.flow.of(value).isdisjoint(self.state)

    def gain_code(self, steps: Iterable[Assign]) -> Additions:
        code = Additions(setup=tuple(Assign(gain, value) for gain, value in self.identity.items()))
        for step in steps:
            slopes = (Assign(self._slope(step.var, by), self._derivative(step.value, by)) for by in self.state)
            code.put_ahead(step, *slopes)
        return code

    def _derivative(self, value: Expr, by: Var) -> Expr:
        if not self._reads_state(value):
            return self.zero
        if not keeps(value.dtype, self.dtype):
            raise _NotLinear
        if isinstance(value, Var):
            return self._slope(value, by)
        if not isinstance(value, Op):
            raise _NotLinear
        args, moving = value.args, [k for k, arg in enumerate(value.args) if self._reads_state(arg)]
        match value.name, moving:
            case "fma", _:
                return self._derivative(_unfused(value), by)
            case "select", [1] | [2] | [1, 2]:
                return op("select", args[0], self._derivative(args[1], by), self._derivative(args[2], by))
            case ("cast" | "add", [k]) | ("sub", [0 as k]):
                return self._derivative(args[k], by)
            case ("neg", [k]) | ("sub", [k]):
                return op("neg", self._derivative(args[k], by))
            case "add" | "sub", _:
                return op(value.name, *(self._derivative(arg, by) for arg in args))
            case ("mul", [k]) | ("div", [0 as k]):
                return op(value.name, self._derivative(args[k], by), cast(args[1 - k], self.dtype))
        raise _NotLinear

    def fold(self) -> Fold:
        state = (*self.state, *self.identity)
        origins = (derived(var, "origin") if self.floats else self.zero for var in self.state)
        seed = (*origins, *self.identity.values())
        gains = tuple(self.identity)
        limit = tuple(Assign(gain, self._limited(gain)) for gain in gains if self.floats)
        return Fold(
            state, seed, others(state), self._combine(), scan=True, inexact=self.floats, gains=gains, limit=limit
        )

    def _combine(self) -> Body:
        """The later piece's result, corrected by its gain times the distance from its origin to its true start."""
        later = dict(zip((*self.state, *self.identity), others((*self.state, *self.identity))))
        earlier = {var: derived(var, "earlier") for var in later}
        body = [Assign(earlier[gain], gain) for gain in self.identity]
        for var in self.state:
            body.append(Assign(earlier[var], op("add", var, derived(var, "offset")) if self.floats else var))
        for var in self.state:
            row = [later[self._slope(var, by)] for by in self.state]
            body.append(Assign(var, self._dot(row, [earlier[by] for by in self.state], later[var])))
            for by in self.state:
                column = [earlier[self._slope(middle, by)] for middle in self.state]
                first = op("mul", row[0], column[0])
                body.append(Assign(self._slope(var, by), self._dot(row[1:], column[1:], first)))
        return tuple(body)

    def _limited(self, gain: Var) -> Expr:
        """Too large a gain becomes NaN, which reaches the state and so sets the hazard flag."""
        modest = op("le", op("abs", gain), const(_MOST_GAIN, self.dtype))
        return op("select", modest, gain, const(float("nan"), self.dtype))

    def _dot(self, left: list[Var], right: list[Var], total: Expr) -> Expr:
        for p, q in zip(left, right):
            total = op("fma", p, q, total) if self.floats else op("add", op("mul", p, q), total)
        return total

    def choose_origin(self, loop: For) -> Body:
        """Pieces start from zero, or from the state itself if the first iterations change it at most once.

        A row that keeps the state constant then needs no correction, and so keeps it exactly.
        """
        changes = Var(f"{self.state[0].name}.changes", INDEX)
        previous = {var: derived(var, "previous") for var in self.state}
        changed = functools.reduce(lambda p, q: op("bitor", p, q), (op("ne", *pair) for pair in previous.items()))
        moves = op("gt", changes, 1)
        body = (
            *(Assign(copy, var) for var, copy in previous.items()),
            *loop.body,
            Assign(changes, op("add", changes, cast(changed, INDEX))),
            If(moves, (Break(),)),
        )
        first_iterations = replace(loop, stop=op("min", loop.stop, plus(loop.start, _PROBED)), body=body)
        minus_zero = const(-0.0, self.dtype)  # adding it changes nothing, not even the sign of a zero
        origins = {derived(var, "origin"): op("select", moves, minus_zero, var) for var in self.state}
        results = (Assign(origin, value) for origin, value in origins.items())
        probe = computing((Assign(changes, const(0)), first_iterations, *results), origins)
        own = {var: derived(var, f"{self.state[0].name}.probe") for var in walk.assigned(probe) - origins.keys()}
        copies = (Assign(own[var], var) for var in walk.in_order(exposed(probe) & own.keys()))
        offsets = (
            Assign(derived(var, "offset"), op("select", op("eq", origin, self.zero), minus_zero, op("neg", origin)))
            for var, origin in zip(self.state, origins)
        )
        return *copies, *walk.rename(probe, own), *offsets

    def guard(self, steps: list[Assign], loop: For, code: Additions, hazard: Hazard) -> None:
        """While states and factors stay in range, a gain can vanish only where what it scales does not matter."""
        for var in self.state:
            origin, least = derived(var, "origin"), derived(var, "least")
            cancels = op("mul", op("abs", origin), const(1 / _MOST_GAIN, self.dtype))
            code.setup += (
                hazard.when(out_of_range(var, self.dtype)),
                Assign(least, op("max", safe_range(self.dtype)[0], cancels)),
            )
            test = hazard.when(out_of_range(var, self.dtype, least, exempt=origin))
            is_copy = all(step.value in self.state for step in steps if step.var == var)  # of a value that was tested
            code.closing += () if is_copy else (test,)
            code.finish += (test,)
        if len(self.state) > 1 or any(self._resets(step.value) for step in steps):
            code.opening = tuple(hazard.when(op("isnan", var)) for var in self.state)  # before it can be overwritten
        self._guard_factors(steps, loop, code, hazard)

    def _guard_factors(self, steps: list[Assign], loop: For, code: Additions, hazard: Hazard) -> None:
        """A state that an iteration scales many times may leave the range and return, so each product is tested."""
        changing = walk.assigned((loop,))

        def varies(*values: Expr) -> bool:
            return bool(walk.loads(*values) or walk.variables(*values) & changing)

        scalings = [(step, *found) for step in steps for found in self._factors(step.value, TRUE)]
        repeats = any(isinstance(statement, For | While) for statement in walk.statements(loop.body))
        many = repeats or sum(varies(factor) for _, _, factor, _ in scalings) > 1
        for step, used, factor, product in scalings:
            if many:
                code.put_ahead(step, hazard.when(all_of(used, out_of_range(product, self.dtype))))
            if self._is_narrow(factor):
                continue
            test = hazard.when(all_of(used, out_of_range(factor, self.dtype)))
            if varies(used, factor):
                code.put_ahead(step, test)
            else:
                code.setup += (test,)

    def _resets(self, value: Expr) -> bool:
        """Whether `value` may be found without the state as it is now."""
        if isinstance(value, Op) and self._reads_state(value):
            if value.name == "select":
                return any(map(self._resets, value.args[1:]))
            return all(map(self._resets, value.args))
        return value not in self.state

    def _is_narrow(self, factor: Expr) -> bool:
        """Whether its type keeps it in range, if it is finite. An infinity or a NaN shows in the state."""
        if not isinstance(factor, Op) or factor.name != "cast" or self.dtype.itemsize < 8:
            return False
        return factor.args[0].dtype.kind in "biu" or factor.args[0].dtype.itemsize < 8

    def _factors(self, value: Expr, used: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Where `value` multiplies or divides the state: under which condition, by what, and the result."""
        if not isinstance(value, Op) or not self._reads_state(value):
            return
        if value.name == "fma":
            yield from self._factors(_unfused(value), used)
        elif value.name == "select":
            test, then, orelse = value.args
            yield from self._factors(then, all_of(used, test))
            yield from self._factors(orelse, all_of(used, op("not", test)))
        else:
            for arg in value.args:
                yield from self._factors(arg, used)
                if value.name in ("mul", "div") and not self._reads_state(arg):
                    yield used, arg, value


def _unfused(fma: Op) -> Expr:
    return op("add", op("mul", *fma.args[:2]), fma.args[2])
