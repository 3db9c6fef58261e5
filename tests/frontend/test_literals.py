"""Arithmetic on literals alone has Python's value."""

import unittest

import numpy as np

from gufunc.ir.interpret import interpret
from tests.frontend.harness import lowered
from tests.support import cpu_only, define


def value_of(text):
    kernel = lowered(define(f"def kernel(x):\n    return {text}"), [("f8", "")], [(None, "")])
    interpret(kernel, [np.array(3.0), out := np.zeros((), kernel.buffers[1].dtype)])
    return out.item()


@cpu_only
class Literals(unittest.TestCase):
    def test_negative_powers_and_large_integers(self):
        texts = "10**-6; x * 10**-3; 10**-3 * 5 * x; -(1 + 1)**-2; 2**64 - 1; -2**63; x / 10**20; 1 << 64 >> 60"
        for text in [*texts.split("; "), "10**50 * x", "(2**53 + 1) / 3", "~True + 7 // -2"]:
            with self.subTest(text):
                self.assertEqual(repr(value_of(text)), repr(eval(text, {"x": 3.0})))

    def test_what_python_cannot_compute_is_left_to_the_kernel(self):
        self.assertEqual([value_of(text) for text in ("1 / 0", "2 + 7 // 0", "2**9**9")], [np.inf, 2, 0])
