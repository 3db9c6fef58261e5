"""Float32 functions leave a loop that also moves 64-bit data."""

import math

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Launch, Program
from gufunc.transform.single_width import split_single_width
from tests.transform.support import PassTest, simplified


class SingleWidth(PassTest):
    def functions_by_loop(self, kernel, dtypes="f4 f8"):
        row = simplified(kernel, "n -> n", dtypes)
        program = split_single_width(Program("test", row.kernel.buffers, (), (Launch(row.body, ops.const(1), 1),)))
        row.buffers, body = {buffer.name: buffer for buffer in program.buffers}, program.launches[0].body
        self.check(row, body)
        return [[e.name for e in walk.expressions(loop.body) if ops.is_op(e, *ops.MATH)] for loop in walk.loops(body)]

    def test_they_go_first_under_their_own_guards(self):
        def kernel(a, out):
            for i in range(2, 12):
                x = a[i]
                out[i] += math.exp(math.tanh(x))
                if x > 0:
                    out[i] -= math.log(x * a[i - 2])

        self.assertEqual(self.functions_by_loop(kernel), [["exp", "tanh", "log"], []])
        self.assertEqual(self.functions_by_loop(kernel, "f4 f4"), [["exp", "tanh", "log"]])
        self.assertEqual(self.functions_by_loop(kernel, "f8 f8"), [["exp", "tanh", "log"]])

    def test_an_argument_that_the_loop_changes_holds_them_back(self):
        def carried(a, out):
            x = a[0]
            for i in range(12):
                out[i] = math.exp(x)
                x = a[i]

        def stored(a, out):
            for i in range(12):
                out[i] = math.exp(a[i])
                a[i + 1] = 1

        def read_before(a, out):
            x = a[0]
            for i in range(12):
                out[i] = x
                x = a[i]
                out[i] += math.exp(x)

        for kernel in carried, stored, read_before:
            self.assertEqual(self.functions_by_loop(kernel), [["exp"]])

    def test_an_exit_or_a_lazy_arm_holds_them_back(self):
        def leaves(a, out):
            for i in range(16):
                if i == len(a):
                    break
                out[i] = math.exp(a[i])

        def lazy(a, out):
            for i in range(16):
                out[0] += math.exp(a[i]) if i < len(a) else 0

        for kernel in leaves, lazy:
            self.assertEqual(self.functions_by_loop(kernel), [["exp"]])
