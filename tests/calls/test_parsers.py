"""Layouts and signatures are read, never run, and users' names stay text."""

import ast
import builtins
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

from gufunc import CompileError, GUFuncVectorize
from gufunc.backend.names import RESERVED
from gufunc.calls.layout import parse_layout
from gufunc.calls.signatures import parse_signature
from tests.calls.kernels import VV, Case, data, sum_row
from tests.support import build, cpu_only, define

try:
    from hypothesis import example, given, seed, settings
    from hypothesis import strategies as st
except ImportError:
    raise unittest.SkipTest("needs hypothesis") from None

STRAY = [*"()[],:?+-*%/.=#'\\ \n\0é²٣", "->", "//", "**", "lambda", "0", "3", "-1", "9" * 30, "1e9", "1if", "\ud800"]
TYPES = ["void", "f4", "float64", "int8[:]", "[:]", "[::1]", "Tuple", "UniTuple", "Array", "NPDatetime", "'s'", "None"]
FUZZ = settings(max_examples=500, deadline=None, database=None)


def damaged(sound, words):
    """One of the `sound` texts with some words put in or cut out."""

    def apply(text, edits):
        for at, cut, word in edits:
            text = text[: at % len(text or " ")] + word + text[at % len(text or " ") + cut :]
        return text

    edit = st.tuples(st.integers(0, 60), st.integers(0, 3), st.sampled_from(["", *words, *STRAY]))
    return st.builds(apply, st.sampled_from(sound), st.lists(edit, max_size=4)) | st.text()


@cpu_only
class Fuzz(unittest.TestCase):
    @seed(0)
    @FUZZ
    @given(damaged(["(m?,k),(k,n?)->(m?,n?)", "(n),(m)->(max(n,m)-1)", "(3),()->(3)", "(n),(n)"], ["n", "min", "(n)"]))
    @example("(n)->(" + "(" * 10**5 + "n" + ")" * 10**5 + ")")
    @example("(n)->(n" + "+1" * 10**5 + ")")
    @example("(n)->(" + "9" * 5000 + ")")
    @example("(n)->(n//0)")
    @example("(n)->(n*9999999999*9999999999)")
    def test_a_layout_is_refused_or_can_be_called(self, text):
        try:
            layout = parse_layout(text)
        except ValueError as error:
            self.assertRegex(str(error), "^bad layout")
            self.assertLess(len(str(error)), 1500)
            return
        self.assertEqual(parse_layout(layout.text), layout)
        kernel = define(f"def kernel({', '.join(f'a{k}' for k in range(len(layout.operands)))}): pass")
        inputs = [np.ones((3,) * len(core)) for core in layout.inputs]
        try:
            build(kernel, None, text, target="python")(*inputs, dtype=float)
        except (ValueError, MemoryError) as error:
            self.assertRegex(str(error), "layout|allocate")

    @seed(0)
    @FUZZ
    @given(damaged([VV, "(f4[::1], i8[:])", "UniTuple(f8, 2)(Array(f8, 1, 'C'))", "NPDatetime('s')[:], f8[:]"], TYPES))
    @example("UniTuple(f8, 99999999999)(f8[:])")
    @example("void(" + "-" * 10**5 + "f8)")
    @example("void(f8" + "+f8" * 500 + ")")
    @example("NPDatetime('99999999999999999999s')[:], f8[:]")
    def test_a_signature_is_refused_or_added(self, text):
        builder = GUFuncVectorize(sum_row, "(n)->()")
        try:
            builder.add(text)
        except TypeError as error:
            self.assertRegex(str(error), "^(bad )?signature")
            self.assertLess(len(str(error)), 1500)
        else:
            self.assertEqual(builder.build_ufunc().ntypes, 1)

    def test_nothing_in_them_is_run(self):
        with mock.patch.object(builtins, "gufunc_trap", create=True) as trap:
            for text in ("gufunc_trap()", "gufunc_trap(1, 2)", "min(gufunc_trap(), 2)", "[gufunc_trap()][0]"):
                self.assertRaises(ValueError, parse_layout, f"(n)->({text})")
                self.assertRaises(TypeError, parse_signature, f"void({text}, f8[:])")
                self.assertRaises(TypeError, parse_signature, (text, f"f8[{text}]"))
        trap.assert_not_called()


class Names(Case):
    def test_variables_may_have_the_names_of_generated_code(self):
        source = build(sum_row, VV, "(n)->()").explain(data(40, 100)).partition("\ndef ")[2]
        printed = {node.id for node in ast.walk(ast.parse("def " + source)) if isinstance(node, ast.Name)}
        ours = {"thread", "block", "kernel_", "é", "è", "_", "__", "float64", "select", "nan", "fail", "copy", "idiv"}
        names = sorted((printed | ours) - {"row", "out", "range", "len"})
        self.assertTrue(RESERVED & set(names))
        lines = [f"{name} = row[{k}] * {k + 1}" for k, name in enumerate(names)]
        lines += ["for value in row:", "    out[0] += value", f"out[0] += {' + '.join(names)}"]
        kernel = define("\n    ".join(["def kernel(row, out):", *lines]))
        x = data(40, 100)
        want = x.sum(-1) + x[:, : len(names)] @ np.arange(1.0, len(names) + 1)
        self.same(build(kernel, VV, "(thread)->()")(x), want)

    def test_names_and_messages_reach_neither_code_nor_paths(self):
        def kernel(row, out):
            if row[0] < 0:
                raise ValueError('"""\'\n%s{0}\\ \0 é')
            out[0] = row[0] * 1.2345

        kernel.__name__, kernel.__doc__ = "../up\n():'\"", '"""\nraise SystemExit'
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, GUFUNC_CACHE_DIR=f"{folder}/cache"):
            f = build(kernel, VV, "(import)->()")
            self.same(f(np.ones((2, 3))), np.full(2, 1.2345))
            with self.assertRaises(ValueError) as caught:
                f(-np.ones((2, 3)))
            (stored,) = (path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())
        self.assertEqual(caught.exception.args, ('"""\'\n%s{0}\\ \0 é',))
        self.assertRegex(stored, r"^cache/[0-9a-f]/[0-9a-f]{64}\.code$")


def nested_helpers(depth, body):
    helpers = "".join(f"def h{k + 1}(x): return {body.format(inner=f'h{k}')}\n" for k in range(depth - 1))
    return define(f"def h0(x): return x + 1\n{helpers}def kernel(row, out): out[0] = h{depth - 1}(row[0])")


class Limits(Case):
    def test_128_operands(self):
        names = [f"a{k}" for k in range(127)]
        kernel = define(f"def kernel({', '.join(names)}, out): out[0] = {' + '.join(f'{a}[1]' for a in names)}")
        arrays = data(127, 3, 5)
        self.same(build(kernel, None, "(n)," * 127 + "->()")(*arrays), arrays.sum(0)[:, 1])
        self.assertRaisesRegex(ValueError, "129 operands, and the limit is 128", parse_layout, "(n)," * 128 + "->()")

    def test_64_dimensions(self):
        x = data(*(2,) * 6, *(1,) * 57, 3).transpose(*range(62, -1, -1), 63)
        self.same(build(sum_row, VV, "(n)->()")(x), x.sum(-1))
        self.assertRaisesRegex(ValueError, "65 core dimensions, and the limit is 64", parse_layout, f"({'n,' * 65})")

    def test_helpers_40_deep(self):
        self.same(build(nested_helpers(40, "{inner}(x) + 1"), VV, "(n)->()")(np.ones((1, 1))), np.full(1, 41.0))
        for depth, message in (41, "more than 40 deep"), (1000, "nested too deeply|more than 40 deep"):
            with self.assertRaisesRegex(CompileError, message):
                build(nested_helpers(depth, "{inner}(x) + 1"), VV, "(n)->()")(np.ones(1))

    def test_inlining_that_doubles_at_each_level_is_refused(self):
        with self.assertRaisesRegex(CompileError, "more than 2,000 calls"):
            build(nested_helpers(35, "{inner}({inner}(x))"), VV, "(n)->()")(np.ones(1))

    def test_a_sum_of_400_terms(self):
        kernel = define(f"def kernel(row, out): out[0] = {' + '.join(f'row[{k % 5}]' for k in range(400))}")
        self.same(build(kernel, VV, "(n)->()")(data(2, 5)), 80 * data(2, 5).sum(-1))
