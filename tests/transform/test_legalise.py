"""Python takes the printed form of any program."""

import functools
import unittest

from gufunc.backend.printer import print_program
from gufunc.ir.nodes import INDEX, Assign, For, If, Launch, Program, Var
from gufunc.ir.ops import const, op
from gufunc.recursion import within_the_stack
from gufunc.transform.legalise import legalise
from tests.support import cpu_only

X = Var("x", INDEX)
STEP = Assign(X, op("add", X, 1))


def nested(count, wrap, innermost):
    return functools.reduce(wrap, range(count), innermost)


@cpu_only
class Limits(unittest.TestCase):
    def test_indentation_loops_and_parentheses(self):
        bodies = {
            "branches": nested(150, lambda body, k: (If(op("lt", X, k), body),), (STEP,)),
            "else": nested(150, lambda body, k: (If(op("lt", X, k), (STEP,), (STEP, *body)),), (STEP,)),
            "loops": nested(45, lambda body, k: (For(Var(f"i{k}", INDEX), const(0), const(2), body),), (STEP,)),
            "calls": (Assign(X, nested(250, lambda value, k: op("add", value, k), X)),),
            "selects": (Assign(X, nested(250, lambda value, k: op("select", op("lt", X, k), value, X), X)),),
        }
        for name, body in bodies.items():
            with self.subTest(name), within_the_stack(name):
                program = Program(name, (), (), (Launch(body, const(1), 1),))
                with self.assertRaises(SyntaxError):
                    compile(print_program(program, cuda=False).source, name, "exec")
                compile(print_program(legalise(program, cuda=False), cuda=False).source, name, "exec")
