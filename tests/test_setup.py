"""What the Makefile, setup.cfg and the test runner ask for."""

import configparser
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from tests import __main__ as runner
from tests.support import ROOT, cpu_only


@cpu_only
class Setup(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    @unittest.skipUnless(shutil.which("make"), "needs make")
    def test_the_example_gets_the_extra_of_the_driver(self):
        headers = {
            "| NVIDIA-SMI 570.86   Driver Version: 570.86   CUDA Version: 12.8 |": '".[cuda12]"',
            "| NVIDIA-SMI 610.43   KMD Version: 610.43   CUDA UMD Version: 13.3 |": '".[cuda13]"',
            "| NVIDIA-SMI 470.57   Driver Version: 470.57   CUDA Version: 11.4 |": '"."',
        }
        tool, environment = self.folder / "nvidia-smi", {"PATH": f"{self.folder}{os.pathsep}{os.environ['PATH']}"}
        for header, extra in headers.items():
            tool.write_text(f"#!/bin/sh\necho '{header}'\n")
            tool.chmod(0o755)
            commands = subprocess.check_output(["make", "-nB", "example"], cwd=ROOT, env=environment, text=True)
            self.assertIn(f"--editable {extra}\n", commands)

    def test_compilers_have_a_ceiling_and_come_from_one_toolkit(self):
        config = configparser.ConfigParser()
        config.read(ROOT / "setup.cfg")
        for name in ("numba", "llvmlite"):
            self.assertRegex(config["options"]["install_requires"], rf"\n{name}>=[\d.]+,<")
        for major, compiler in ((12, "nvcc"), (13, "nvvm")):
            extra = config["options.extras_require"][f"cuda{major}"]
            self.assertIn(f"cuda-toolkit[{compiler},nvjitlink]=={major}.*", extra)
            for name in ("numba-cuda", "cuda-core"):
                self.assertRegex(extra, rf"{name}\[cu{major}\]>=[\d.]+,<")

    def test_no_job_lets_jax_take_the_gpus_memory(self):
        with mock.patch.object(subprocess, "run", return_value=mock.Mock(returncode=0)) as run:
            runner.run_pass(runner.Pass("gpu", "cuda"), ["tests.test_examples"], 1, self.folder)
        self.assertIn("XLA_PYTHON_CLIENT_PREALLOCATE=false", run.call_args.args[0])
