"""Rows on the tasks of the CPU."""

from dataclasses import replace

from gufunc.ir.evaluate import evaluate
from gufunc.ir.nodes import If
from gufunc.ir.ops import const, op
from gufunc.transform.cut import CHUNK
from gufunc.transform.tasks import WITHIN, dynamic_tasks, piece_tasks, row_tasks
from tests.transform.support import PassTest, plain, prepared


def added(a, out):
    """A row that ran twice would show, and so would a variable that kept its value from the row before."""
    for i in range(len(a)):
        if a[i] > 1:
            last = a[i]
        out[i] += last


class Tasks(PassTest):
    def test_every_row_runs_once_however_many_go_together(self):
        for together, apart in (1, False), (4, False), (4, True), (16, False):
            with self.subTest(together=together, apart=apart):
                row = prepared(added, "n -> n", rows=23, within=WITHIN, n=3)
                launch = row_tasks(row.body, row.builder, row.call.loop_shape[-1], together, apart)
                self.check_launches(row, [launch], run_rows=9, task_runs=2)
                self.assertEqual("for row.lane in range(4)" in plain(launch), together == 4)

    def test_a_task_of_unknown_cost_is_a_row_or_a_group(self):
        for together, apart in (1, False), (4, False), (4, True):
            with self.subTest(together=together, apart=apart):
                row = prepared(added, "n -> n", rows=23, within=WITHIN, n=3)
                launch = dynamic_tasks(row.body, row.builder, row.call.loop_shape[-1], together, apart)
                self.check_launches(row, [launch], run_rows=12, task_span=1)
                self.assertEqual(evaluate(launch.blocks, row.values), -(-23 // together))
                self.check_launches(row, [replace(launch, blocks=const(1))], run_rows=12, task_span=-(-23 // together))

    def test_each_piece_of_each_row_is_a_task(self):
        row = prepared(added, "n -> n", within=WITHIN, n=3)
        launch = piece_tasks((If(op("eq", CHUNK, 2), row.body),), row.builder, const(3))
        self.check_launches(row, [launch])
        self.assertEqual(plain(launch.blocks), "row.count * 3")
