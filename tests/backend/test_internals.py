"""The list of Numba's private names in docs/architecture.md says what the package uses, no more and no less."""

import ast
import re
import unittest

from tests.support import ROOT, cpu_only

PUBLIC = re.compile(r"numba\.(\w+|types\..*|extending\..*|cuda\.jit|core\.errors\..*)")
READERS = [*ROOT.glob("gufunc/backend/*.py"), ROOT / "gufunc/frontend/jitted.py"]


def listed():
    """The dotted names of the table, and the attributes of its last row."""
    section = (ROOT / "docs/architecture.md").read_text().partition("### Private names")[2].partition("\n#")[0]
    rows = [re.findall(r"`([\w.]+)`", line) for line in section.splitlines() if line.startswith("|")]
    *modules, attributes = filter(None, rows)
    return {f"{module}.{name}" for module, *names in modules for name in names}, set(attributes)


def numba_names(tree):
    """What a module imports from Numba. A module that it imports stands for the names that it takes from there."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("numba")]
    bound = {alias.asname or alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    for name, origin in bound.items():
        taken = {f"{origin}.{node.attr}" for node in attributes if getattr(node.value, "id", None) == name}
        yield from taken or [origin]


def attribute_names(tree):
    """Those that a module reads, defines as methods or spells as strings, other than the fields of its own classes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not ast.unparse(node.value).startswith(("self", "ufunc")):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
            yield node.value


@cpu_only
class PrivateNames(unittest.TestCase):
    def test_the_imported_names_are_those_listed(self):
        trees = [ast.parse(path.read_text()) for path in ROOT.glob("gufunc/**/*.py")]
        used = {name for tree in trees for name in numba_names(tree) if not PUBLIC.fullmatch(name)}
        self.assertEqual(used, listed()[0])

    def test_attributes_with_an_underscore_are_listed_and_listed_ones_are_used(self):
        texts, (dotted, attributes) = [path.read_text() for path in READERS], listed()
        used = {name for text in texts for name in attribute_names(ast.parse(text)) if re.match("_[a-z]", name)}
        self.assertEqual(used - attributes - {name.rpartition(".")[2] for name in dotted}, set())
        self.assertEqual(attributes - set(re.findall(r"\w+", " ".join(texts))), set())

    def test_the_package_imports_no_test_tools(self):
        pattern = re.compile(r"^\s*(from|import) (unittest|mock)\b", re.MULTILINE)
        self.assertEqual([path.name for path in ROOT.glob("gufunc/**/*.py") if pattern.search(path.read_text())], [])
