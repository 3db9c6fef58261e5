"""Lowers `for` and `while`. A body is lowered again until the types that it carries stop widening."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator

from gufunc.frontend import iteration, joins, scalars
from gufunc.frontend.emitter import Draft
from gufunc.frontend.joins import Edge, Form, Place
from gufunc.frontend.liveness import assigned
from gufunc.frontend.scalars import ONE, ZERO, python_number
from gufunc.frontend.statements import Statements, Target
from gufunc.frontend.values import Items, Range, Value
from gufunc.ir.nodes import INDEX, Assign, Block, Expr, Var, While
from gufunc.ir.ops import FALSE

Places = dict[str, Place]

_MOST_ATTEMPTS = 32


class Frame(Statements):
    """One inlined call of a function."""

    def loop(self, node: ast.For | ast.While) -> None:
        code, end = self.code, Target(self.code.name("break"))
        outer_carriers, was_mutable = self.carriers, set(code.mutable)
        with code.into() as block:
            source: Value = code.hold(self.evaluate(node.iter)) if isinstance(node, ast.For) else None
            if isinstance(node, ast.While):
                self._settle(node, end, lambda places: self._while(node, places, end))
            elif iteration.is_unrolled(source):
                self._unroll(node, source, end)
            else:
                items = source if isinstance(source, Range) and source.step == ONE else iteration.items_of(code, source)
                self._settle(node, end, lambda places: self._for(node, items, places, end))
            self.run(node.orelse)
            end.edges += self.edge()
        code.emit(Block, end.label, block)
        self.meet(end.edges, self.live.after[node])
        self.carriers, code.mutable = outer_carriers, was_mutable

    def _unroll(self, node: ast.For, items: tuple[Value, ...], end: Target) -> None:
        for item in items:
            if self.reachable:
                self.assign(node.target, item)
                self.meet(self._body(node, end), self.live.at_top[node])

    def _settle(self, node: ast.For | ast.While, end: Target, lower: Callable[[Places], list[Edge]]) -> None:
        """Calls `lower`, which gives the paths back to the top of the loop, until every variable fits its place."""
        code, entry, outer_carriers, outer_awaited = self.code, self.names, self.carriers, self.awaited
        carried = sorted(assigned([node]) & self.live.at_top[node])
        seen = {name: [entry[name]] if name in entry else [] for name in carried}
        since, events, returns = code.ledger.now(), len(code.ledger.events), len(self.returns)
        self.awaited |= frozenset(carried)
        forms = self._forms(seen, since)
        for _ in range(_MOST_ATTEMPTS):
            self.names, self.carriers, self.reachable = dict(entry), dict(outer_carriers), True
            with code.into() as attempt:
                places = self._enter(forms)
                edges = lower(places)
            for name, values in seen.items():
                values += [edge.names[name] for edge in edges if name in edge.names]
            forms, before = self._forms(seen, since), forms
            if forms == before:
                break
            del code.ledger.events[events:], self.returns[returns:], end.edges[:]
        else:
            raise code.outside("the types of this loop's variables never settle", "Give each variable one type.")
        self.awaited = outer_awaited
        code.body.append(attempt)
        for edge in edges:
            self._check_copies(edge, places, since)
            self._carry(edge.gap, places, edge.names)

    def _forms(self, seen: dict[str, list[Value]], since: int) -> dict[str, Form]:
        return {name: joins.form_of(self.code, name, values, since) for name, values in seen.items() if values}

    def _enter(self, forms: dict[str, Form]) -> Places:
        code = self.code
        places = {name: Place.of(code, name, form, self.carriers.get(name)) for name, form in forms.items()}
        for name, place in places.items():
            variables = [variable for leaf in place.leaves() for variable in leaf.variables]
            if isinstance(place.form, joins.ScalarForm):
                self.carriers[name] = variables[0]
            for variable in variables if name not in self.names else ():
                code.emit(Assign, variable, scalars.cast(ZERO, variable.dtype))
            code.mutable.update(variables)
            code.carried.update(variables)
        self._carry(code.body, places, self.names)
        return places

    def _carry(self, gap: Draft, places: Places, names: joins.Names) -> None:
        with self.code.into(gap):
            moving = [(place, names[name]) for name, place in places.items() if name in names]
            for place, value in [(place, place.prepare(value)) for place, value in moving]:
                place.write(value)

    def _check_copies(self, edge: Edge, places: Places, since: int) -> None:
        bases = joins.made_since(tuple(edge.names.get(name) for name in places), since)
        if len(set(bases)) < len(bases):
            fix = "Give one of them a `.copy()`, or make the array before the loop."
            raise self.code.outside("two variables carry the same new array into the loop's next iteration", fix)

    def _read(self, places: Places) -> None:
        self.names.update({name: place.read() for name, place in places.items()})

    def _for(self, node: ast.For, items: Range | Items, places: Places, end: Target) -> list[Edge]:
        entry = dict(self.names)
        with self._counting(items, node.target) as item:
            self._read(places)
            self.assign(node.target, item)
            edges = self._body(node, end)
        self.names, self.reachable = entry, True
        self._read(places)
        return edges

    @contextlib.contextmanager
    def _counting(self, items: Range | Items, target: ast.expr) -> Iterator[Value]:
        if isinstance(items, Range):
            with self.code.loop(items.start, items.stop) as counter:
                yield python_number(self._keep(counter, target))
        else:
            with self.code.nest(items.shape, always=True) as counters:
                yield items.at(tuple(self._keep(each, None) for each in counters))

    def _keep(self, counter: Expr, target: ast.expr | None) -> Var:
        """A copy of a counter, which unlike the counter outlives the loop."""
        code = self.code
        variable = code.variable(target.id if isinstance(target, ast.Name) else "i", INDEX)
        code.emit(Assign, variable, counter)
        code.definitions[variable] = counter
        code.ranges.add_copy(variable, counter)
        return variable

    def _while(self, node: ast.While, places: Places, end: Target) -> list[Edge]:
        code, done = self.code, Target(self.code.name("done"))
        with code.into() as block:
            with code.repeating(None) as body:
                self._read(places)
                if (stop := scalars.negate(self.test(node.test))) != FALSE:
                    with code.when(stop):
                        self.jump(done)
                self.reachable = True
                edges = self._body(node, end)
            code.emit(While, body)
        code.emit(Block, done.label, block)
        self.reachable = bool(done.edges)
        self.names = done.edges[0].names if done.edges else {}
        return edges

    def _body(self, node: ast.For | ast.While, end: Target) -> list[Edge]:
        again = Target(self.code.name("continue"))
        self.loops.append((end, again))
        with self.code.into() as body:
            self.run(node.body)
            again.edges += self.edge()
        self.loops.pop()
        self.code.emit(Block, again.label, body)
        return again.edges
