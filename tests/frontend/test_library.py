"""The whole library against NumPy in the interpreter, and a sample of it on the target."""

import ast
import functools
import inspect
import re
import unittest

import numpy as np

from gufunc.frontend.library.registry import FUNCTIONS, METHODS, Intrinsic, public_name
from gufunc.ir import walk
from gufunc.ir.nodes import Effect
from tests.frontend import comparison
from tests.frontend.table import GROUPS
from tests.support import ROOT, build, cpu_only, needs

CASES = [case for group in GROUPS.values() for case in group]
VIEWED = ("int8", "float32", "complex128")

# They give no value to compare. test_control.py prints, and test_helpers.py calls Numba's.
NOT_COMPARED = {print, *(key for key in FUNCTIONS if isinstance(key, str) and key.startswith("numba."))}
NOT_COMPARED |= {key for key in FUNCTIONS if isinstance(key, str) and key.startswith("numpy.random.")}  # test_random.py


@cpu_only
@needs("scipy")
@unittest.skipIf(np.lib.NumpyVersion(np.__version__) < "2.4.0", "kernels follow NumPy 2.4 where versions disagree")
class AgainstNumPy(unittest.TestCase):
    """Has a test for each group of the table."""

    maxDiff = None

    def compare(self, group):
        for case in group:
            for dtype in map(np.dtype, case.dtypes.split()):
                with self.subTest(case.text, dtype=dtype.name):
                    self.assertEqual([*comparison.differences(case, dtype)], [])
                    if dtype.name in VIEWED:
                        self.assertEqual([*comparison.view_differences(case, dtype)], [])


for name, group in GROUPS.items():
    setattr(AgainstNumPy, f"test_{name.lower()}", functools.partialmethod(AgainstNumPy.compare, group))


class OnTheTarget(unittest.TestCase):
    SAMPLES = {
        "int8": "np.{left|right}_shift(a, b); np.mean(a, dtype=np.int8); a ** i",
        "complex128": "np.sort(a); np.sqrt(a); np.power(0j, a)",
    }

    def test_a_sample(self):
        listed = {case.text: case for case in CASES}
        for name, texts in self.SAMPLES.items():
            chosen = [listed[case.text] for case in comparison.cases(texts)]
            run = comparison.Compiled(chosen, np.dtype(name), boundscheck=True)
            for case in chosen:
                with self.subTest(case.text, dtype=name):
                    self.assertEqual([*comparison.differences(case, np.dtype(name), run=run, checks=[True])], [])

    def test_the_parts_of_an_inferred_complex_output_can_be_written(self):
        def kernel(z, out):
            out[:] = z
            out.real[:] = out.imag + 1
            out.imag[:] = out.real[::-1]

        got = build(kernel, None, "(n)->(n)")(np.array([1 + 2j, 3 + 4j]))
        self.assertEqual(got.tolist(), [3 + 5j, 5 + 3j])


@functools.cache
def calls():
    """Each call in the table, with the key of the registry or the name of the method that it reaches."""
    found = []
    for node in (node for case in CASES for node in ast.walk(ast.parse(case.text)) if isinstance(node, ast.Call)):
        try:
            callee = eval(ast.unparse(node.func), dict(comparison.SCOPE))
        except NameError:  # it starts from an operand
            found.append((getattr(node.func, "attr", None), node))
        else:
            found.append((f"ufunc.{callee.__name__}" if ast.unparse(node).startswith("special.") else callee, node))
    return found


def parameters(implementation):
    if isinstance(implementation, Intrinsic):
        return inspect.signature(functools.partial(implementation.function, None))
    return inspect.signature(implementation)


@cpu_only
@needs("scipy")
class Table(unittest.TestCase):
    def test_it_has_every_function_and_method(self):
        missing = {*FUNCTIONS, *METHODS} - {callee for callee, _ in calls()} - NOT_COMPARED
        self.assertEqual({each if isinstance(each, str) else public_name(each) for each in missing}, set())

    def test_it_has_every_keyword(self):
        unused = {
            implementation: {p.name for p in parameters(implementation).parameters.values() if p.default is not p.empty}
            for key, implementation in (FUNCTIONS | METHODS).items()
            if key not in NOT_COMPARED and not (isinstance(key, np.ufunc) and key is not np.add)  # which share theirs
        }
        for callee, node in calls():
            if (implementation := (FUNCTIONS | METHODS).get(callee)) in unused:
                arguments = [None] * (callee in METHODS) + node.args
                bound = parameters(implementation).bind(*arguments, **{each.arg: None for each in node.keywords})
                unused[implementation] -= set(bound.arguments)
        left = {getattr(each, "function", each): names for each, names in unused.items() if names}
        self.assertEqual(left, {})

    def test_it_has_every_function_of_the_manual(self):
        section = (ROOT / "docs" / "kernels.md").read_text().partition("| group | functions |")[2].partition("\n\n")[0]
        listed = {name for code in re.findall("`(.*?)`", section) for name in re.findall(r"[a-z_]\w+", code)}
        used = {name for case in CASES for name in re.findall(r"\w+", case.text)}
        self.assertGreater(len(listed), 150)
        self.assertEqual(listed - used - {"scipy", "_like"}, set())

    def test_it_notices_a_wrong_value_dtype_exception_or_view(self):
        dtype = np.dtype("float32")
        for text, like in ("a + 1", "a + 1.001"), ("a * 1", "a * np.float64(1)"), ("a.max()", "a.max(initial=-9)"):
            self.assertTrue([*comparison.differences(comparison.Case(text, like=like), dtype)], text)
        self.assertTrue([*comparison.view_differences(comparison.Case("m[:, 1:].reshape(2, -1)"), dtype)])

    def test_a_check_that_needs_boundscheck_costs_nothing_without_it(self):
        texts = "a ** i; a + i; np.digitize(b, a); np.digitize(a, [1, 2]); np.quantile(a, 0.5); np.eye(i)"
        texts += "; np.linspace(0, 1, i); np.arange(0, 2.0, i); math.factorial(i); np.extract(c, a); np.linalg.det(s)"
        for case in comparison.cases(texts):
            row = case.rows(np.dtype("int8"), 0)["ties"]
            body = comparison.lowered(case.text, row).body
            with self.subTest(case.text):
                self.assertEqual([each for each in walk.statements(body) if isinstance(each, Effect)], [])
