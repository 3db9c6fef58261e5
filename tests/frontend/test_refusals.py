import unittest

import numpy as np

from gufunc.errors import CompileError, OutsideLanguage
from tests.frontend.harness import lowered
from tests.support import cpu_only

TABLE = np.zeros(3)


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@cpu_only
class Refusals(unittest.TestCase):
    def refused(self, kernel, error, reason, quoted):
        with self.assertRaisesRegex(CompileError, reason) as caught:
            lowered(kernel, [("f8", "n")], [("f8", "n")])
        lines = str(caught.exception).splitlines()
        self.assertIs(type(caught.exception), error)
        self.assertIn(__file__, lines[1])
        self.assertIn(quoted, lines[2])
        self.assertLess(len(lines), 10)

    def test_rebinding_an_output_even_in_a_kernel_that_does_not_lower(self):
        def kernel(a, out):
            out = out[1:]
            out = np.fft.fft2(a) + out

        self.refused(kernel, CompileError, r"(?s)writes nothing.*out\[:\] =", "out = np.fft")

    def test_a_returned_value_that_would_be_lost(self):
        def direct(a, out):
            return a[0]

        def through_a_call(a, out):
            return np.sum(a)

        self.refused(direct, CompileError, "would be lost", "return a[0]")
        self.refused(through_a_call, CompileError, "would be lost", "def through_a_call")

    def test_a_kernel_that_should_return_and_does_not_always(self):
        def kernel(a):
            if a[0] > 0:
                return a

        self.refused(kernel, CompileError, "depending on the path", "def kernel")

    def test_mistakes(self):
        def undefined(a, out):
            out[0] = missing  # noqa: F821

        def too_many(a, out):
            out[0, 0] = 1

        def constant(a, out):
            TABLE[0] = 1

        def imaginary(a, out):
            out[0] = 1j

        self.refused(undefined, CompileError, "`missing` is not defined", "out[0] = missing")
        self.refused(too_many, CompileError, "too many indices", "out[0, 0]")
        self.refused(constant, CompileError, "read-only", "TABLE[0]")
        self.refused(imaginary, CompileError, "complex", "1j")
        self.refused(lambda a, b, out: None, CompileError, "takes 3 arguments", "lambda a, b, out")

    def test_what_only_the_ir_lacks(self):
        def catching(a, out):
            try:
                out[0] = 1
            except Exception:
                pass

        def growing(a, out):
            values = [1.0]
            values.append(a[0])

        self.refused(catching, OutsideLanguage, "`try`", "try:")
        self.refused(growing, OutsideLanguage, "list has no `append`", "values.append")
        self.refused(lambda a: np.fft.fft2(a), OutsideLanguage, "`np.fft.fft2` is not implemented", "np.fft.fft2(a)")
        self.refused(lambda a: a.sum(where=a > 0), OutsideLanguage, "'where'", "a.sum(where")
        self.refused(lambda a: np.quantile(a, 2) + 1, OutsideLanguage, "always raises ValueError", "np.quantile")
        self.refused(lambda a: factorial(a[0]), OutsideLanguage, "recursive", "factorial(n - 1)")
