"""The examples for other libraries check their own results."""

import contextlib
import importlib
import io

from tests.calls.kernels import Case
from tests.support import cpu_only, needs


@cpu_only
class Examples(Case):
    def matches(self, example, **keywords):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            importlib.import_module(f"examples.{example}").main(**keywords)
        self.assertIn("matches", output.getvalue())

    @needs("jax")
    def test_jax(self):
        self.matches("with_jax")

    @needs("torch")
    def test_torch(self):
        self.matches("with_torch", backend="aot_eager")  # the default one needs a C++ compiler

    @needs("xarray", "dask")
    def test_xarray(self):
        self.matches("with_xarray")
