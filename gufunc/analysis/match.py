"""What is found for a variable that a loop carries: a fold and the code that keeps it, or a reason to stay serial."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gufunc.analysis.flow import Site
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Body, Expr, Fold, For, Line, Stmt, Var


class Serial(Exception):
    """The iterations of a loop must run in turn. `advice` names a change that would let them be spread."""

    def __init__(self, reason: str, line: Line | None, advice: str | None = None) -> None:
        super().__init__(reason)
        self.line, self.advice = line, advice


@dataclass
class Additions:
    """Code that a fold adds to its loop. Statements of the body are known by their `id`."""

    setup: Body = ()  # before the loop
    opening: Body = ()  # at the start of each iteration
    ahead: dict[int, Body] = field(default_factory=dict)  # of a statement
    behind: dict[int, Body] = field(default_factory=dict)
    closing: Body = ()  # at the end of each iteration
    finish: Body = ()  # after the loop, if the fold's result is used there

    def put_ahead(self, statement: Stmt, *code: Stmt) -> None:
        self.ahead[id(statement)] = (*self.ahead.get(id(statement), ()), *code)

    def put_behind(self, statement: Stmt, *code: Stmt) -> None:
        self.behind[id(statement)] = (*self.behind.get(id(statement), ()), *code)


@dataclass
class Match:
    kind: str  # what `explain` calls it
    fold: Fold
    updates: list[Site]  # the statements that make it up
    needs: set[Var]  # the carried variables of other folds that they read
    code: Additions = field(default_factory=Additions)
    in_order: tuple[Fold, Additions] | None = None  # a cheaper form, where pieces are merged in order as in a scan
    hazardous: bool = False  # `code` sets the loop's hazard flag on data that must be redone in turn
    speculative: bool = False  # `updates` are safe to run from any state
    finds_first: bool = False  # it keeps the least value of the loop's counter
    multiplies: bool = False  # it is a float product, whose parts may overflow where the whole does not

    @property
    def name(self) -> str:
        return "first hit" if self.finds_first else f"{self.kind} in {label(self.fold.state[0])}"

    @property
    def line(self) -> Line | None:
        return first_line(self.updates)


def with_additions(body: Body, additions: list[Additions]) -> Body:
    """The body of a loop with the code of its folds."""

    def around(statement: Stmt) -> Body:
        ahead = (new for code in additions for new in code.ahead.get(id(statement), ()))
        behind = (new for code in additions for new in code.behind.get(id(statement), ()))
        return *ahead, walk.with_bodies(statement, inside), *behind

    def inside(statements: Body) -> Body:
        return tuple(new for statement in statements for new in around(statement))

    opening = tuple(new for code in additions for new in code.opening)
    closing = tuple(new for code in additions for new in code.closing)
    return _bracketed(inside(body), opening, closing)


def _bracketed(body: Body, opening: Body, closing: Body) -> Body:
    """In a perfect nest the brackets go innermost, so that it can still be collapsed."""
    match body:
        case (For() as inner,) if not walk.breaks(inner.body):
            return (replace(inner, body=_bracketed(inner.body, opening, closing)),)
    return *opening, *body, *closing


def label(var: Var) -> str:
    """As the user knows it, without what the stages add to a name."""
    return repr(re.sub(r"(_\d+)?(\..*)?$", "", var.name, count=1))


def first_line(updates: list[Site]) -> Line | None:
    """A variable that is only assigned to itself has no updates."""
    return updates[0].statement.line if updates else None


def derived(var: Var, role: str) -> Var:
    return Var(f"{var.name}.{role}", var.dtype)


def others(state: Iterable[Var]) -> tuple[Var, ...]:
    """The variables in which `Fold.combine` finds another piece's state."""
    return tuple(derived(var, "other") for var in state)


def assignment(site: Site) -> Assign:
    assert isinstance(site.statement, Assign)
    return site.statement


def controls(sites: Iterable[Site]) -> list[Expr]:
    return [control for site in sites for control in site.controls]
