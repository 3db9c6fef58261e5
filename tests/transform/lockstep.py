"""Runs a small program on the interpreter. Threads take turns, and each runs as far as its next barrier or shuffle."""

import numpy as np

from gufunc.ir import ops, walk
from gufunc.ir.evaluate import evaluate
from gufunc.ir.interpret import UNINITIALISED, Outcome, UndefinedBehaviour, _Machine
from gufunc.ir.nodes import WIDTH, Barrier, Break, For, If, Space, widths
from gufunc.ir.uniformity import is_collective

WARP = 32


def run_program(program, arrays, values, backwards=False):
    """Runs in place on the flat `arrays`. A missing barrier shows in one of the two orders. Returns the outcomes."""
    arrays = {**arrays, **_allocated(program, values, Space.WORKSPACE), **_allocated(program, values, Space.CONSTANT)}
    order, outcomes = -1 if backwards else 1, []
    with np.errstate(all="ignore"):
        for launch, width in _launches(program, values):
            values = {**values, WIDTH.name: width}
            for block in range(int(evaluate(launch.blocks, values)))[::order]:
                shared = arrays | _allocated(program, values, Space.SHARED)
                threads = [
                    _Thread(shared | _allocated(program, values, Space.PRIVATE), values, block, number)
                    for number in range(launch.threads)
                ]
                _run_block(launch.body, threads, order)
                outcomes += [thread.outcome for thread in threads]
    return outcomes


def _launches(program, values):
    for launch in program.launches:
        for width in widths(launch.doubling and int(evaluate(launch.doubling, values))):
            yield launch, width


def _allocated(program, values, space):
    return {
        buffer.name: np.frombuffer(buffer.data, buffer.dtype)
        if space is Space.CONSTANT
        else np.full(int(evaluate(buffer.shape[0], values)), UNINITIALISED, buffer.dtype)
        for buffer in program.buffers
        if buffer.space is space
    }


def _run_block(body, threads, order):
    steps = [thread.steps(body) for thread in threads]
    waiting = {number: next(steps[number], None) for number in range(len(threads))[::order]}
    while stopped := [number for number, statement in waiting.items() if statement]:
        groups = ((waiting[number], threads[number].partners(waiting[number], len(threads))) for number in stopped)
        statement, group = next(((s, g) for s, g in groups if all(waiting[k] is s for k in g)), (None, None))
        if statement is None:
            raise UndefinedBehaviour("threads wait for others that never come")
        if not isinstance(statement, Barrier):
            _shuffle(statement, {number: threads[number] for number in group})
        for number in group[::order]:
            waiting[number] = next(steps[number], None)


def _shuffle(statement, group):
    value, operand, _ = statement.value.args
    sent = {number: thread.value(value) for number, thread in group.items()}
    for number, thread in group.items():
        lane, given = number % WARP, int(thread.value(operand))
        source = {"shuffle_xor": lane ^ given, "shuffle_from": given, "shuffle_up": lane - given}[statement.value.name]
        thread.variables[statement.var.name] = sent.get(number - lane + source, UNINITIALISED)


class _Thread(_Machine):
    def __init__(self, arrays, values, block, number):
        super().__init__(arrays, Outcome(dict(values)))
        self.number, self.indices = number, {"thread": np.int64(number), "block": np.int64(block)}

    def value(self, value):
        return self.indices[value.name] if ops.is_op(value, "thread", "block") else super().value(value)

    def partners(self, statement, threads):
        mask = statement.mask if isinstance(statement, Barrier) else statement.value.args[2]
        if mask is None:
            return list(range(threads))
        bits = int(self.value(mask))
        return [self.number // WARP * WARP + lane for lane in range(WARP) if bits >> lane & 1]

    def steps(self, body):
        """Yields each barrier and shuffle, and returns the jump that leaves `body`, if any."""
        for statement in body:
            if is_collective(statement):
                yield statement
            elif not any(map(is_collective, walk.statements((statement,)))):
                if jump := self.run((statement,)):
                    return jump
            elif isinstance(statement, If):
                if jump := (yield from self.steps(statement.then if self.value(statement.test) else statement.orelse)):
                    return jump
            else:
                for _ in self._iterations(statement):
                    if isinstance((yield from self.steps(statement.body)), Break):
                        break

    def _iterations(self, loop):
        if isinstance(loop, For):
            for count in range(*(int(self.value(bound)) for bound in walk.operands(loop))):
                self.variables[loop.counter.name] = count
                yield
        else:
            yield from iter(int, 1)  # for ever
