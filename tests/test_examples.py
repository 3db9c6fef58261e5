"""Each example checks its own result against NumPy or SciPy."""

import contextlib
import importlib
import io
import unittest

from tests.support import TARGET, needs, run_python


def output_of(example):
    transfers = []
    if TARGET == "cuda":
        import cupy

        transfers = [cupy.asarray, cupy.asnumpy]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        importlib.import_module(f"examples.{example}").main(*transfers)
    return output.getvalue()


class Examples(unittest.TestCase):
    def test_quickstart_picks_its_device(self):
        hidden = {} if TARGET == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}
        output = run_python("-m", "examples.quickstart", **hidden)
        self.assertIn(f"on the {'GPU' if TARGET == 'cuda' else 'CPU'}; the result matches NumPy", output)

    def test_moving_statistics_with_gaps(self):
        self.assertIn("matches NumPy", output_of("climate"))

    @needs("scipy")
    def test_filter_chain_on_waveforms(self):
        self.assertIn("matches SciPy", output_of("waveforms"))

    def test_batch_of_least_squares_fits(self):
        self.assertIn("matches NumPy", output_of("fits"))

    def test_fused_chain(self):
        self.assertIn("1 launch; matches NumPy", output_of("fusion"))
