"""Imports run one way, and the heavy libraries load late."""

import ast
import functools
import importlib.util
import unittest

from tests.support import ROOT, cpu_only, run_python

# A part may import its own layer and those above it in this list. The public modules and fusion come last.
LAYERS = [
    {"ir"},
    {"errors", "options"},
    {"interrupts", "recursion"},
    {"frontend"},
    {"analysis"},
    {"transform"},
    {"schedule"},
    {"backend"},
    {"runtime"},
    {"calls", "arrays", "tools"},
]

UNCHANGED = """
import copy, os, sys, warnings, numba, numpy as np

def state():
    own = numba.njit(lambda a, b: (a + b, a // b, np.exp(np.float32(a))))
    result = own(np.int8(100), np.int8(100)), own.nopython_signatures
    settings = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    modules = [{name: id(value) for name, value in vars(m).items() if type(value) is not type(m)} for m in (np, numba)]
    process = dict(os.environ), sys.getrecursionlimit(), np.random.get_state()[1].tolist()
    return result, copy.deepcopy(settings), modules, process, list(warnings.filters), np.geterr(), np.get_printoptions()

state()  # the first compile sets Numba up
before = state()
import gufunc
print(state() == before)
from tests.calls.kernels import sum_row
gufunc.guvectorize("(n)->()", target="cpu", cache=False)(sum_row)([1.0, 2.0])
print(state() == before)
"""


def layer(module):
    part = module.split(".")[1]
    return next((rank for rank, parts in enumerate(LAYERS) if part in parts), len(LAYERS))


def executed(node):
    """The nodes below `node`, less those that only a type checker sees."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and getattr(child.test, "id", None) == "TYPE_CHECKING"):
            yield child
            yield from executed(child)


@functools.cache
def imports():
    """Each (importer, imported) of the package, also from inside functions."""
    pairs = []
    for path in sorted(ROOT.glob("gufunc/**/*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in executed(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                pairs += [(module, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                pairs += [(module, f"{source}.{alias.name}") for alias in node.names]
    return pairs


def importers(*libraries):
    return {module for module, imported in imports() if imported.split(".")[0] in libraries}


@cpu_only
class Imports(unittest.TestCase):
    def test_no_stage_imports_a_later_one(self):
        internal = [(module, imported) for module, imported in imports() if imported.startswith("gufunc.")]
        self.assertTrue(internal)
        self.assertEqual([pair for pair in internal if layer(pair[1]) > layer(pair[0])], [])

    def test_only_the_back_end_imports_numba(self):
        self.assertEqual({module.split(".")[1] for module in importers("numba", "llvmlite")}, {"backend"})

    def test_the_package_knows_nothing_of_tests_benchmarks_or_the_emulator(self):
        self.assertEqual(importers("tests", "benchmarks", "examples"), set())
        self.assertEqual([path for path in ROOT.glob("gufunc/**/*.py") if "softgpu" in path.read_text().lower()], [])

    def test_importing_gufunc_loads_neither_numba_nor_cupy_nor_the_compiler(self):
        loaded = run_python("-c", "import sys, gufunc; print(*sys.modules)").split()
        self.assertIn("gufunc", loaded)
        late = {"numba", "llvmlite", "cupy", "gufunc.frontend.lower", "gufunc.transform"}
        self.assertEqual(late & set(loaded), set())

    def test_neither_the_import_nor_a_call_warns_or_changes_numpy_or_numba(self):
        self.assertEqual(run_python("-W", "error", "-c", UNCHANGED), "True\nTrue\n")
