import importlib.util
import linecache
import pickle
import tempfile
import textwrap
import unittest
from pathlib import Path

import numpy as np

from gufunc.frontend import capture
from tests.frontend.harness import lowered
from tests.frontend.test_helpers import passing_on
from tests.support import build, cpu_only, run_python


def scaling(factor, table):
    def helper(x):
        return x * factor + table[0]

    return lambda x: helper(x)


def run(kernel):
    """The kernel's result for 3.0, after checking that it goes through the IR."""
    lowered(kernel, [("f8", "")], [("f8", "")])
    return build(kernel, None, "()->()")(np.array([3.0]))[0]


@cpu_only
class Capture(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def module(self, text):
        (self.folder / "kernels.py").write_text(text)
        spec = importlib.util.spec_from_file_location("kernels", self.folder / "kernels.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    def test_edited_source_is_not_believed(self):
        module = self.module("def kernel(x):\n    return x + 1\n")
        (self.folder / "kernels.py").write_text("def kernel(x):\n    return x + 200\n")
        self.assertEqual(run(module.kernel), 4)

    def test_source_that_only_moved_is_found(self):
        module = self.module("import math\ndef kernel(x):\n    return math.floor(x) + 1\n")
        (self.folder / "kernels.py").write_text("import math\n\n\n\ndef kernel(x):\n    return math.floor(x) + 1\n")
        self.assertEqual(run(module.kernel), 4)

    def test_two_lambdas_on_a_line(self):
        self.assertEqual([run(each) for each in (lambda x: x + 1, lambda x: x + 1.5)], [4, 4.5])

    def test_a_decorator_is_part_of_the_kernel(self):
        def doubling(function):
            wrapper = lambda x: 2 * function(x)  # noqa: E731
            wrapper.__wrapped__ = function
            return wrapper

        self.assertEqual(run(doubling(lambda x: x + 1)), 8)
        self.assertEqual(run(passing_on(lambda x: x + 1)), 4)

    def test_shadowed_names_mean_what_the_user_made_them(self):
        text = "import math as np\nmax = min\ndef range(n):\n    return (n, n)\n"
        self.assertEqual(run(self.module(text + "k = lambda x: max(x, 1) + sum(range(x)) + np.pow(x, 2)\n").k), 16)

    def test_a_notebook_cell(self):
        text, namespace = "def kernel(x):\n    return np.sqrt(x + 1)\n", {"np": np}
        linecache.cache["<cell 1>"] = len(text), None, text.splitlines(True), "<cell 1>"
        self.addCleanup(linecache.cache.pop, "<cell 1>")
        exec(compile(text, "<cell 1>", "exec"), namespace)
        self.assertEqual(run(namespace["kernel"]), 2)

    def test_constants_are_read_once(self):
        table = np.array([1.0])
        captured = capture(scaling(2, table))
        table[0] = 50
        self.assertEqual(captured.function(3.0), 7)
        self.assertEqual(pickle.loads(pickle.dumps(captured)).function(3.0), 7)

    def test_the_digest_follows_helpers_and_constants(self):
        cases = [(2, [1.0]), (2, [1.0]), (2.0, [1.0]), (2, [1.5])]
        digests = [capture(scaling(factor, np.array(table))).digest for factor, table in cases]
        self.assertEqual(digests[0], digests[1])
        self.assertEqual(len(set(digests)), 3)

    def test_a_script_kernel_travels_with_its_source_helpers_and_errors(self):
        script, stored = self.folder / "script.py", self.folder / "kernel.pickle"
        text = """
            import pickle, sys
            import numba, numpy as np
            from gufunc.frontend import capture
            class Negative(ValueError): pass
            class Config: gain = 2.0
            whole = numba.njit("i8(i8)")(lambda x: x)
            def kernel(x):
                if x < 0: raise Negative("no")
                return np.float32(whole(x) * Config.gain)
            open(sys.argv[1], "wb").write(pickle.dumps(capture(kernel)))
        """
        script.write_text(textwrap.dedent(text))
        run_python(script, stored, PYTHONPATH=str(Path(__file__).parents[2]))
        script.unlink()
        reader = """
            import pickle, sys
            import numpy as np
            from gufunc.frontend import Interface, Parameter
            from gufunc.frontend.lower import lower
            from gufunc.ir import nodes, walk
            captured = pickle.loads(open(sys.argv[1], "rb").read())
            kernel = lower(captured, Interface((Parameter(np.dtype("f8"), (), True),), (Parameter(None, ()),)))
            (error,) = [s.action.exception for s in walk.statements(kernel.body) if isinstance(s, nodes.Effect)]
            print(kernel.buffers[1].dtype, error.__name__, issubclass(error, ValueError), "numba" in sys.modules)
        """
        self.assertEqual(run_python("-c", textwrap.dedent(reader), stored), "float32 Negative True False\n")
