"""Imports run one way, and the heavy libraries load late."""

import ast
import functools
import graphlib
import importlib.util
import unittest

import gufunc
from tests.support import ROOT, cpu_only, run_python

# Each folder and top-level module may import only those before it.
LAYERS = """
    ir errors options interrupts properties recursion wrapping frontend analysis transform schedule derive backend
    runtime buffers calls tools registry ufunc elementwise builders arrays fusion __init__ __main__
""".split()
IMPORTERS_BY_NAME = {"import_module", "load_module", "__import__"}

UNCHANGED = """
import copy, gc, os, sys, warnings, numba, numpy as np

def state():
    own = numba.njit(lambda a, b: (a + b, a // b, np.exp(np.float32(a))))
    result = own(np.int8(100), np.int8(100)), own.nopython_signatures
    settings = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    modules = [{name: id(value) for name, value in vars(m).items() if type(value) is not type(m)} for m in (np, numba)]
    process = dict(os.environ), sys.getrecursionlimit(), gc.get_threshold(), np.random.get_state()[1].tolist()
    return result, copy.deepcopy(settings), modules, process, list(warnings.filters), np.geterr(), np.get_printoptions()

state()  # the first compile sets Numba up
before = state()
import gufunc
print(state() == before)
from tests.calls.kernels import sum_row
gufunc.guvectorize("(n)->()", target="cpu", cache=False)(sum_row)([1.0, 2.0])
print(state() == before)
"""


@functools.cache
def sources():
    """The syntax tree of each module of the package. A package's own is named `__init__`."""
    paths = sorted(ROOT.glob("gufunc/**/*.py"))
    return {".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text()) for path in paths}


def imported_names(module, tree):
    """Also those inside functions, under `TYPE_CHECKING` and in strings. Of an f-string, its leading text."""
    package = module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in IMPORTERS_BY_NAME:
            name = node.args[0].values[0] if isinstance(node.args[0], ast.JoinedStr) else node.args[0]
            if isinstance(name, ast.Constant):
                yield importlib.util.resolve_name(name.value, package)


def module_of(name):
    """The module of the package that a dotted name leads into."""
    while name not in sources() and f"{name}.__init__" not in sources():
        name = name.rpartition(".")[0]
    return name if name in sources() else f"{name}.__init__"


@functools.cache
def imports():
    """Each (importer, imported name) of the package."""
    return [(module, name) for module, tree in sources().items() for name in imported_names(module, tree)]


def internal(pairs):
    return [(module, module_of(name)) for module, name in pairs if name.split(".")[0] == "gufunc"]


def upward(pairs):
    def rank(module):
        return LAYERS.index(module.split(".")[1])

    return [(module, imported) for module, imported in internal(pairs) if rank(imported) > rank(module)]


def circle(pairs):
    """Modules that import each other, directly or through others, or None."""
    order = graphlib.TopologicalSorter()
    for module, imported in internal(pairs):
        order.add(module, *{imported} - {module})
    try:
        order.prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return None


def importers(*libraries):
    return {module for module, imported in imports() if imported.split(".")[0] in libraries}


def private_uses(tree):
    """Each use of a ufunc's private members, on anything but `self`."""
    members = dir(gufunc.vectorize(lambda a: a))
    private = {name for name in members if name.startswith("_") and not name.startswith("__")}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self":
            yield node.attr
        elif isinstance(node, ast.Constant) and node.value in private:
            yield node.value
        elif isinstance(node, ast.ImportFrom) and node.module in ("gufunc.ufunc", "gufunc.elementwise"):
            yield from (alias.name for alias in node.names if alias.name.startswith("_"))


@cpu_only
class Layers(unittest.TestCase):
    def test_each_folder_and_top_level_module_has_a_rank_of_its_own(self):
        self.assertCountEqual(LAYERS, {module.split(".")[1] for module in sources()})

    def test_no_layer_imports_a_later_one(self):
        self.assertIn(("gufunc.ufunc", "gufunc.calls.call"), internal(imports()))
        self.assertEqual(upward(imports()), [])

    def test_no_modules_import_each_other(self):
        self.assertIsNone(circle(imports()))

    def test_a_circle_of_folders_is_caught_however_it_is_written(self):
        for text in [
            "import gufunc.arrays.torch",
            "from gufunc.arrays import torch",
            "from ..arrays.torch import call",
            "from gufunc import guvectorize",
            "def late():\n    from gufunc.arrays.torch import call",
            "if TYPE_CHECKING:\n    from gufunc.arrays.torch import call",
            "importlib.import_module('gufunc.arrays.torch')",
            "load_module(f'gufunc.arrays.{name}')",
        ]:
            with self.subTest(text):
                made_up = [("gufunc.calls.call", name) for name in imported_names("gufunc.calls.call", ast.parse(text))]
                self.assertEqual(len(upward([("gufunc.arrays.torch", "gufunc.calls.call.packed"), *made_up])), 1)

    def test_a_circle_inside_a_folder_is_caught(self):
        a, b, c = (f"gufunc.calls.{name}" for name in ("call", "layout", "keywords"))
        self.assertIsNone(circle([(a, b), (b, c), (a, c)]))
        self.assertEqual(circle([(a, b), (b, c), (c, a)]), {a, b, c})

    def test_integrations_and_fusion_use_no_private_member_of_a_ufunc(self):
        above = {name: tree for name, tree in sources().items() if name.split(".")[1] in ("arrays", "fusion", "tools")}
        self.assertIn("gufunc.arrays.torch", above)
        self.assertEqual([(name, use) for name, tree in above.items() for use in private_uses(tree)], [])

    def test_a_use_of_a_private_member_is_caught(self):
        text = "from gufunc.ufunc import _LIVE; f._dispatcher; self.ufunc._route; getattr(f, '_rule'); self._route"
        self.assertCountEqual(private_uses(ast.parse(text)), ["_LIVE", "_dispatcher", "_route", "_rule"])


@cpu_only
class Imports(unittest.TestCase):
    def test_only_the_back_end_imports_numba(self):
        self.assertEqual({module.split(".")[1] for module in importers("numba", "llvmlite")}, {"backend"})

    def test_the_package_knows_nothing_of_tests_benchmarks_or_the_emulator(self):
        self.assertEqual(importers("tests", "benchmarks", "examples"), set())
        self.assertEqual([path for path in ROOT.glob("gufunc/**/*.py") if "softgpu" in path.read_text().lower()], [])

    def test_importing_gufunc_loads_neither_numba_nor_cupy_nor_the_compiler(self):
        loaded = run_python("-c", "import sys, gufunc; print(*sys.modules)").split()
        self.assertIn("gufunc", loaded)
        late = {"numba", "llvmlite", "cupy", "gufunc.frontend.lower", "gufunc.transform", "gufunc.fusion"}
        self.assertEqual(late & set(loaded), set())

    def test_neither_the_import_nor_a_call_warns_or_changes_numpy_or_numba(self):
        self.assertEqual(run_python("-W", "error", "-c", UNCHANGED), "True\nTrue\n")
