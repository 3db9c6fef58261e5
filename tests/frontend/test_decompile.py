"""Text is recovered from bytecode, or none is. Nothing here is compiled by Numba."""

import ast
import textwrap
import unittest
from unittest import mock

from gufunc.frontend import decompile
from gufunc.frontend.source import find_source
from tests.support import cpu_only

# Each is written as `ast.unparse` writes it, and comes back letter for letter.
SIMPLE = """
a = b = x[0] = -2
a, b = (b, a + b)
x[a], x[b] = (x[b], x[a])
a, x[a], b = (b, a, x[0])
a, b, c, x[0] = (b, c, a, a)
(a, b), *c = x
_, _, a = x.shape
x[a + 1] += f(a)
x[1:, ::2] *= 2
x[a:b] -= x[:-1]
x[..., None] = x[a:b:c]
a //= (-2) ** b - -0.0
a = (1, 1.0, True, -1j, 'one', None)
a = [1.0, 2.0, 3.0] + [b, *x]
a = +b @ ~c
a = b < c <= f(a) != 0
a = b and c or not a
a = (b or c) and a
return a is not None and a in x or (b is not None and b)
a = f(b if a else c if b else 0, 1) + 1
a = b is None
a = b not in (1, 2)
f((a := (b + 1)), a)
f(a, axis=0, out=x)
f(a, *x, k=1, **c)
a = [q * q for q in f()]
a = [(p, q) for p, q in x if p > b and q]
a = any((q > b for q in x))
a = lambda p, q=b, *, r=1: p + q if r else c
print(f'{a:.2f} of {b!r} and {c}')
assert a < b < c, f()
assert a is not None and b
"""
COMPOUND = """
for a in x:
    if a < b <= c or f(a):
        continue
    if a != a:
        break
    b += a
else:
    b = -1
f(a, b, c)

for a in x:
    for b in x:
        if f(a, b):
            break
    else:
        continue
    break
f(a)

for a, b in enumerate(x):
    if a:
        return
    if b:
        return a + b
    if c:
        return 1

while a < b and (not f(a)):
    a += 1
    if a == c:
        continue
    if f(b):
        break
    f(c)
else:
    raise ValueError('none', a)
f(a)

while (a := f()) > 0:
    b += a

while True:
    while a < b:
        a += 1
    b = f(a)
    if b:
        break
return a * b

while True:
    a = f()
    if not b < a < c:
        continue
    if f(a):
        break
    b = a
x[0] = f(a, b)

if not f(a):
    if a > b:
        b = a
if not f(a) and a > b:
    b = a

if not a <= b:
    c = 1
elif a:
    pass
elif b if c else a:
    c = 2
else:
    c = 3
f(c, c, c)

if a:
    x[0] = b
else:
    x[0] = c

x[0] = b if a else c

return (b if a else 0) * c
"""
INNER = """
def g(p: float, /, q=a, *rest, r=2, **others) -> float:
    return p * b + g(q)
return g(c)
"""


def text_of(body):
    return "def kernel(a, b, c, x, f):\n" + textwrap.indent(body.strip("\n"), "    ") + "\n"


def function_of(module):
    names = {}
    exec(compile(module, "<string>", "exec"), names)
    return names["kernel"]


def recovered(module):
    source = find_source(function_of(module))
    return source and "".join(line for line in source.lines if line.strip())


def with_one_span(text):
    """As a program might build it."""
    module = ast.parse(text)
    for node in ast.walk(module):
        vars(node).update(dict.fromkeys(node._attributes, 1))
    return module


@cpu_only
class Recovery(unittest.TestCase):
    def test_statements_come_back_as_they_were_written(self):
        for body in [*SIMPLE.strip().splitlines(), *COMPOUND.split("\n\n"), INNER]:
            with self.subTest(body):
                self.assertEqual(ast.dump(ast.parse(recovered(text_of(body)))), ast.dump(ast.parse(text_of(body))))

    def test_a_tree_with_one_span_is_recovered(self):
        for body in [*SIMPLE.strip().splitlines(), *COMPOUND.split("\n\n")[:4], INNER]:
            with self.subTest(body):
                self.assertIsNotNone(recovered(with_one_span(text_of(body))))

    def test_stores_that_share_a_span_stay_two_stores(self):
        """As one store of `b if a else c`, a large integer would pass through a float."""
        text = text_of("if a:\n    x[0] = b\nelse:\n    x[0] = c")
        from_a_template = ast.parse(text)
        for node in ast.walk(from_a_template):
            if isinstance(node, ast.Assign):
                node.targets = ast.parse("x[0] = 0").body[0].targets
        self.assertEqual([recovered(with_one_span(text)), recovered(from_a_template)], [text, text])

    def test_statements_keep_their_lines(self):
        text = "\n\ndef kernel(a, b):\n    'Words.'\n\n    a = 1; b = 2\n    if a: return b\n    # none\n    return a\n"
        source = find_source(function_of(text))
        lines = [source.line(node) for node in ast.walk(source.tree) if isinstance(node, ast.stmt)]
        want = [(3, "def kernel(a, b):"), (6, "a = 1"), (6, "b = 2"), (7, "if a:"), (7, "return b"), (9, "return a")]
        self.assertCountEqual([(line.number, line.text) for line in lines], want)

    def test_brackets_and_line_breaks_that_only_move_jumps(self):
        for body, want in [("(a and b) and c", "a and b and c"), ("((a and\n b)\n or c)", "a and b or c")]:
            self.assertEqual(recovered(text_of(f"x[0] = {body}")), text_of(f"x[0] = {want}"))

    def test_long_chains(self):
        branches = "if a == 0:\n    b = 0\n" + "".join(f"elif a == {k}:\n    b = {k}\n" for k in range(1, 60))
        text = text_of(f"for a in x:\n{textwrap.indent(branches, '    ')}return " + " + ".join(["a", "b"] * 40))
        self.assertEqual(recovered(text), text)


@cpu_only
class Declining(unittest.TestCase):
    def test_what_no_kernel_may_hold(self):
        for body in [
            "try:\n    a = f()\nexcept Exception:\n    a = 0",
            "try:\n    f()\nfinally:\n    f(a)",
            "with f():\n    a = 0",
            "yield a",
            "return a in {1, 2}",
            "global g\ng = a",
            "def g():\n    nonlocal a\n    a = 1\ng()",
            "@f\ndef g(): pass",
        ]:
            with self.subTest(body):
                self.assertIsNone(recovered(text_of(body)))

    def test_a_wrong_guess_is_not_believed(self):
        for body, guess in [
            ("return a + 1", "return a + 1.0"),
            ("return a * 0.0", "return a * -0.0"),
            ("a += b", "a = a + b"),
            ("return f(a) + f(b)", "return f(b) + f(a)"),
            ("a, b = b, a", "a = b\nb = a"),
            ("if not a < b:\n    f()", "if a >= b:\n    f()"),
            ("if a is None:\n    f()", "if a is not None:\n    f()"),
            ("if a and b:\n    f()", "if a or b:\n    f()"),
            ("return a < f() < b", "return a < f() and f() < b"),
            ("return a if b else c", "return c if b else a"),
            ("for a in x:\n    if a: break\nelse:\n    f()", "for a in x:\n    if a: break\nf()"),
            ("for a in x:\n    x[a] = b if a else c", "for a in x:\n    if a: x[a] = b\n    else: x[a] = c"),
            ("f(a, k=b)", "f(a, j=b)"),
            ("return lambda: a", "return lambda: b"),
            ("return [q for q in x if q]", "return [q for q in x if not q]"),
        ]:
            wrong = list(decompile.guesses(function_of(text_of(guess)).__code__))
            with self.subTest(body), mock.patch.object(decompile, "guesses", return_value=wrong):
                self.assertIsNotNone(recovered(text_of(guess)))
                self.assertIsNone(recovered(text_of(body)))
