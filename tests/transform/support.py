"""What makes the test of one pass a few lines. Nothing is compiled.

    class Merge(PassTest):
        def test_a_temporary_becomes_a_variable(self):
            def kernel(a, out): ...

            row = simplified(kernel, "n -> n")
            self.check(row, some_pass(row.body, row.facts), "the text that is expected")

`lowered`, `simplified`, `prepared` and `marked` give the row at each stage. They take a layout and dtypes as
`planning.lowered` does, and sizes by name. `check` verifies the new code, and runs it against the front end's kernel.
"""

import re
import textwrap
import unittest
from dataclasses import replace

import numpy as np

from gufunc.ir import walk
from gufunc.ir.interpret import interpret, interpret_body
from gufunc.ir.nodes import Space
from gufunc.ir.passes import Dialect
from gufunc.ir.text import text
from gufunc.ir.verify import verify
from gufunc.schedule.arrange import arrange
from gufunc.schedule.classes import classify, facts_of
from gufunc.schedule.operands import bind_operands
from gufunc.schedule.prepare import Rounding, prepare
from gufunc.transform.bind import SLOT, SLOTS, place_scratch
from gufunc.transform.parallelise import parallelise
from gufunc.transform.promote import promote_scalars
from gufunc.transform.share import share
from gufunc.transform.simplify import simplify
from gufunc.transform.split import Split
from gufunc.transform.structure import structure
from tests.differential.compare import assert_same_bits
from tests.differential.data import ROWS, awkward, labels
from tests.schedule import planning
from tests.support import cpu_only
from tests.transform.lockstep import run_program

LENGTH = 13  # of a dimension that is not given: not compiled in, and no multiple of 4


class Row:
    """The code of a row on its way through the passes, for a call with `rows` rows in C order."""

    def __init__(self, function, layout, dtypes=None, rows=ROWS, **sizes):
        self.kernel, cores = planning.lowered(function, layout, dtypes)
        self.rows, self.sizes = rows, {name: sizes.get(name, LENGTH) for core in cores for name in core}
        self.shapes = [tuple(self.sizes[name] for name in core) for core in cores]
        self.geometry = planning.geometry(cores, rows, self.sizes)
        self.call, self.values = classify(self.kernel, self.geometry)
        self.body, self.facts = self.kernel.body, facts_of(self.call.sizes)
        self.buffers = {buffer.name: buffer for buffer in self.kernel.buffers}

    @property
    def loop(self):
        """The first."""
        return next(walk.loops(self.body))

    def operands(self):
        """Awkward floats and small integers, also in the outputs. The first row of each is finite."""
        return [
            (awkward if buffer.dtype.kind in "fc" else labels)(self.rows, int(np.prod(shape)), seed=seed * ROWS)
            .reshape(self.rows, *shape)
            .astype(buffer.dtype)
            for seed, (buffer, shape) in enumerate(zip(self.kernel.buffers, self.shapes))
        ]


lowered = Row


def simplified(*args, **keywords):
    """With no blocks, and with `()` operands in variables."""
    row = Row(*args, **keywords)
    row.body = simplify(promote_scalars(structure(row.body), row.kernel.buffers), row.facts)
    return row


def prepared(*args, within=None, in_order=False, **keywords):
    """As a schedule gets it: it also has `verdicts`, a `builder` and its `memory`. `within` is for the CPU's tasks."""
    row = Row(*args, **keywords)
    kernel = prepare(row.kernel, row.call, row.values, Rounding.REGROUPED)
    kernel = kernel.in_order if in_order else kernel
    row.builder = bind_operands(kernel, row.call, *[within] * (within is not None))
    row.body, row.verdicts, row.memory = kernel.body, kernel.verdicts, row.builder.memory
    row.buffers = row.memory.buffers
    return row


def marked(*args, **keywords):
    """With the outermost loops that can be parallel marked so."""
    row = prepared(*args, **keywords)
    inner = {each.counter for v in row.verdicts.values() if v.parallel for each in walk.loops(v.loop.body)}
    row.chosen = [counter for counter, v in row.verdicts.items() if v.parallel and counter not in inner]
    row.body = parallelise(row.body, dict.fromkeys(row.chosen, 1), row.verdicts)
    return row


def split_of(row, team, width=1):
    """The first loop of a marked row, dealt out to `team`."""
    team.declare_ranges(row.memory)
    return Split(row.loop, team, width, {}, row.memory, row.memory.facts)


def in_lanes(row, team):
    """The code of a marked row for each lane of `team`."""
    team.declare_ranges(row.memory)
    return share(row.body, team, {}, row.memory)


def plain(code):
    """Its text, with a prime in place of the number that makes a name fresh: `step.12` is `step'`."""
    return re.sub(r"\b([A-Za-z_][\w.]*?)(?<!lane\.of)(\.\d+)+\b", r"\1'", text(code))


@cpu_only
class PassTest(unittest.TestCase):
    maxDiff = None

    def assert_text(self, code, expected):
        self.assertEqual(plain(code), textwrap.dedent(expected).strip("\n").rstrip())

    def check(self, row, body, expected=None, operands=None):
        """`body` is well formed, has the `expected` text, and does to each row what the front end's kernel does."""
        verify(body, Dialect.SCHEDULED, row.buffers)
        if expected is not None:
            self.assert_text(body, expected)
        got = operands or row.operands()
        wanted, effects = _by_the_kernel(row, got)
        used = walk.read(body) | walk.written(body)
        others = [b for b in row.buffers.values() if b.space is not Space.OPERAND and b.name in used]
        for number in range(row.rows):
            arrays = {buffer.name: array[number, ...] for buffer, array in zip(row.kernel.buffers, got)}
            self.assertEqual(_effects(interpret_body(body, others, arrays, row.values)), effects[number])
        _compare(row, got, wanted)

    def check_launches(self, row, launches, sizes=(), operands=None, **parameters):
        """The same for a whole program, in both orders of its threads. `chunk_count=3` sets `chunk.count`."""
        program = row.builder.program(row.kernel.name, launches, dict(sizes))
        verify(program, Dialect.CUDA if any(launch.threads > 1 for launch in launches) else Dialect.CPU)
        values = row.values | {name.replace("_", "."): value for name, value in parameters.items()}
        return self._check_program(row, program, values, operands)

    def check_schedule(self, row, schedule, operands=None):
        """The same for the program that a CUDA schedule makes of a `lowered` row."""
        found = arrange(row.kernel, row.geometry, planning.H100, schedule=schedule)
        verify(found.program, Dialect.CUDA)
        return self._check_program(row, found.program, found.values, operands)

    def check_on_cpu(self, row, schedule, operands=None, **parameters):
        """The same for a CPU schedule, which must also raise if a row does. Returns the text."""
        found = arrange(row.kernel, row.geometry, planning.CPU, schedule=schedule)
        verify(found.program, Dialect.CPU)
        values = found.values | {name.replace("_", "."): value for name, value in parameters.items()}
        got = operands or row.operands()
        wanted, effects = _by_the_kernel(row, got)
        flat = {buffer.name: array.reshape(-1) for buffer, array in zip(row.kernel.buffers, got)}
        raised = [outcome.error for outcome in run_program(found.program, flat, values) if outcome.error]
        self.assertEqual(bool(raised), any(error != "None" for _, error in effects))
        _compare(row, got, wanted)
        return plain(found.program)

    def _check_program(self, row, program, values, operands):
        given = operands or row.operands()
        wanted, _ = _by_the_kernel(row, given)
        for backwards in False, True:
            got = [array.copy() for array in given]
            flat = {buffer.name: array.reshape(-1) for buffer, array in zip(row.kernel.buffers, got)}
            run_program(program, flat, values, backwards)
            _compare(row, got, wanted)
        return program

    def check_team(self, row, body, team, operands=None):
        """The same for a `body` that each lane of `team` runs."""
        sizes = place_scratch(row.memory, SLOT, SLOTS)
        used = walk.read(body) | walk.written(body)
        builder = replace(row.builder, persistent=bool(used & sizes.keys()))
        launch = builder.teams(body, team, planning.H100.shared_bytes)
        return self.check_launches(row, [launch], sizes, operands, slot_count=2)


def _by_the_kernel(row, operands):
    """What the front end's kernel leaves in copies of `operands`, and what it prints and raises in each row."""
    results = [array.copy() for array in operands]
    return results, [_effects(interpret(row.kernel, [array[k, ...] for array in results])) for k in range(row.rows)]


def _effects(outcome):
    return outcome.printed, repr(outcome.error)


def _compare(row, got, wanted):
    for buffer, mine, theirs in zip(row.kernel.buffers, got, wanted):
        assert_same_bits(mine, theirs, buffer.name)
