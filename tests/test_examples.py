"""Each example checks its own result against NumPy or SciPy."""

import contextlib
import importlib
import io
import os
import shutil
import subprocess
import sys
import unittest

from tests.support import ROOT, TARGET, cpu_only, needs


def output_of(example):
    transfers = []
    if TARGET == "cuda":
        import cupy

        transfers = [cupy.asarray, cupy.asnumpy]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        importlib.import_module(f"examples.{example}").main(*transfers)
    return output.getvalue()


class Examples(unittest.TestCase):
    @unittest.skipUnless(shutil.which("make"), "needs make")
    def test_make_example_picks_its_device_and_fits_on_a_screen_with_the_result_first(self):
        hidden = {} if TARGET == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}
        command = ["make", "--no-print-directory", "example", f"PYTHON={sys.executable}"]
        done = subprocess.run(command, cwd=ROOT, env=os.environ | hidden, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        lines = (done.stdout + done.stderr).splitlines()
        self.assertIn(f"on the {'GPU' if TARGET == 'cuda' else 'CPU'}; the result matches NumPy", lines[0])
        self.assertRegex(done.stdout, r"launch 1: .* blocks of" if TARGET == "cuda" else r"launch 1: .* tasks? on")
        self.assertLessEqual(len(lines), 30)
        self.assertLessEqual(max(map(len, lines)), 120)

    def test_moving_statistics_with_gaps(self):
        self.assertIn("matches NumPy", output_of("climate"))

    @needs("scipy")
    def test_filter_chain_on_waveforms(self):
        self.assertIn("matches SciPy", output_of("waveforms"))

    def test_batch_of_least_squares_fits(self):
        self.assertIn("matches NumPy", output_of("fits"))

    @cpu_only
    def test_nonlinear_fits_by_jvp(self):
        self.assertRegex(output_of("decays"), "10,000 fits .* matches NumPy")

    def test_monte_carlo_prices_with_a_seed_for_each_row(self):
        self.assertIn("matches NumPy", output_of("monte_carlo"))

    def test_power_spectrum_of_each_row(self):
        self.assertIn("matches NumPy", output_of("spectra"))

    def test_fused_chain(self):
        self.assertIn("1 launch; matches NumPy", output_of("fusion"))
