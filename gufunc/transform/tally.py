"""Gives a group-by a temporary of integer words, where its own storage takes no atomics.

That is so for integers of 8 or 16 bits, for flags, and for floats that only count. Any number of teams can then update
the words at once, and one map afterwards merges them into the storage.
"""

from __future__ import annotations

from dataclasses import replace

from gufunc.analysis.match import others
from gufunc.ir import walk
from gufunc.ir.nodes import Assign, Bins, Body, Fold, For, Space, Stmt
from gufunc.ir.ops import const, op
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.bins import untouched, word_into_bin
from gufunc.transform.memory import Memory, put

MOST_DIRECT_BYTES = 16 * 1024  # of bins that a row's only team keeps whole in shared memory, and merges itself


def needs_tally(bins: Bins, memory: Memory, one_team: bool) -> bool:
    count = memory.facts.ceiling(bins.count)
    direct = one_team and count and count * bins.word.itemsize <= MOST_DIRECT_BYTES
    return bins.atomic is not None and not bins.atomic_storage and not direct


@compiler_pass(Dialect.MARKED)
def tally(body: Body, memory: Memory, one_team: bool) -> Body:
    """A loop inside a parallel one is left alone, since several teams would share the row's one temporary."""
    result: list[Stmt] = []
    for statement in body:
        if not isinstance(statement, For) or statement.folds is None:
            result.append(walk.with_bodies(statement, lambda inner: tally(inner, memory, one_team)))
            continue
        folds, merges = list(statement.folds), []
        for number, fold in enumerate(folds):
            if fold.bins and needs_tally(fold.bins, memory, one_team):
                clear, folds[number], merge = _in_words(fold, fold.bins, memory)
                result.append(clear)
                merges.append(merge)
        result += replace(statement, folds=tuple(folds)), *merges
    return tuple(result)


def _in_words(fold: Fold, bins: Bins, memory: Memory) -> tuple[For, Fold, For]:
    """The map that clears the words, the fold on them, and the map that merges them."""
    assert bins.atomic
    word = memory.element(memory.allocate("tally", bins.word, Space.SCRATCH, bins.count), bins.counter)
    state = memory.fresh("word", bins.word)
    (other,) = others([state])
    on_words = Fold(
        (state,),
        (untouched(bins),),
        (other,),
        (Assign(state, op(bins.atomic, state, other)),),
        bins=replace(bins, storage=(word,), atomic_storage=True),
    )

    def each_bin(statement: Stmt) -> For:
        counter = memory.fresh("bin")
        return For(counter, const(0), bins.count, walk.substitute_all((statement,), {bins.counter: counter}), folds=())

    return each_bin(put(word, untouched(bins))), on_words, each_bin(word_into_bin(fold, bins, word))
