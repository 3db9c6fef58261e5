"""`python -m gufunc`."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

from gufunc.backend import cache
from tests.support import cpu_only, cuda_only, run_python

OLD_LINKER = """
import runpy, sys, numpy as np, gufunc
from cuda.bindings import nvjitlink
from tests.calls.kernels import VV, sum_row

nvjitlink.version = lambda: (12, 3)
print(gufunc.supports_cuda(), "numba" in sys.modules, sep="\\n")
auto, cuda = (gufunc.guvectorize([VV], "(n)->()", target=target)(sum_row) for target in ("auto", "cuda"))
print(auto.explain(np.broadcast_to(1.0, (1 << 20, 1024))).splitlines()[2])
try:
    cuda(np.ones(3))
except RuntimeError as error:
    print(error)
runpy.run_module("gufunc", run_name="__main__")
"""


class Command(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, GUFUNC_CACHE_DIR=str(self.folder)))

    @cpu_only
    def test_versions_the_cache_and_the_command_that_installs_cuda(self):
        cache.write(cache.key("one"), bytes(2**19))
        without_cupy = "import runpy, sys; sys.modules['cupy'] = None; runpy.run_module('gufunc', run_name='__main__')"
        printed = run_python("-c", without_cupy, GUFUNC_NUM_THREADS="3")
        for part in (f"numpy {np.__version__}", "numba ", "3 threads", "pip install 'gufunc[cuda13]'"):
            self.assertIn(part, printed)
        self.assertIn(f"cache: {self.folder}, 1 files, 0.50 of 256 MiB", printed)

    @cuda_only
    def test_devices_are_listed(self):
        printed = run_python("-m", "gufunc")
        self.assertRegex(printed, r"GPU 0: .+, compute capability \d+\.\d, [\d.]+ GiB")
        self.assertRegex(printed, r"NVVM 1\d\.\d+, nvJitLink 1\d\.\d+")

    @cuda_only
    def test_a_linker_older_than_the_compiler_is_an_obstacle(self):
        usable, loaded, auto, error, command = run_python("-c", OLD_LINKER).split("\n", 4)
        self.assertEqual((usable, loaded), ("False", "False"))
        self.assertEqual(auto, "runs on the CPU: no GPU is usable here")
        for text in (error, command):
            self.assertRegex(text, r"nvJitLink 12.3 .* NVVM .* pip install 'cuda-toolkit\[nvcc,nvjitlink\]==12.3.\*'")

    @cpu_only
    def test_clearing_the_cache_leaves_other_files(self):
        cache.write("0" * 64, b"code")
        stranger = self.folder / "0" / "notes.code"
        stranger.touch()
        self.assertIn("0 files", run_python("-m", "gufunc", "--clear-cache"))
        self.assertEqual([path for path in self.folder.rglob("*") if path.is_file()], [stranger])
