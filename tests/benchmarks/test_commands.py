"""The mechanics of the benchmarks. No test looks at a time."""

import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import gpu, peers, report, suites
from benchmarks.suites import named
from benchmarks.workloads import WORKLOADS
from tests.support import cpu_only, cuda_only, needs, run_python


@cpu_only
class Checks(unittest.TestCase):
    def test_array_forms_compute_the_workloads(self):
        for workload in WORKLOADS:
            with self.subTest(workload.name), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                args = workload.inputs("small")
                function, arrays = peers.array_form(np, workload, args)
                self.assertLessEqual(workload.error(function(*arrays), args), 1e-4)

    def test_a_wrong_result_is_caught_and_earns_no_ratio(self):
        expected = np.array([1.0, 2.0])
        for result in ([1.0, 2.1], [1.0, np.nan], [1.0]):
            self.assertFalse(report.is_right("numba", named("row_sum"), np.array(result), expected))
        times = {"a": {"gufunc": 1.0, "numba": 4.0}, "b": {"gufunc": report.WRONG, "numba": 4.0}}
        self.assertEqual(report.ratios(times, ["numba"]), {"a": 4.0})

    def test_every_output_of_an_everyday_workload_is_checked_exactly(self):
        expected = np.array([10**6, 7]), np.array([2])
        self.assertTrue(report.is_right("gufunc", named("peaks"), expected, expected))
        for result in (expected[0] + [0, 1], expected[1]), (expected[0], expected[1] + 1):
            self.assertFalse(report.is_right("gufunc", named("peaks"), result, expected))

    def test_the_command_line_chooses_within_suites(self):
        def chosen(*words):
            found = suites.chosen(report.command_line("").parse_args(words))
            return {suite: len(workloads) for suite, workloads in found.items()}

        self.assertEqual(chosen(), {"textbook": 17, "everyday": 40})
        self.assertEqual(chosen("--suite", "textbook"), {"textbook": 17})
        self.assertEqual(chosen("fir_long", "softmax", "fir"), {"textbook": 1, "everyday": 2})

    def test_last_line_names_each_installed_peer_without_times(self):
        row = {"gufunc": 1.0, "copy": 1.0, "numba": "failed"}
        tables = {"workload": {"a": row | {"cupy": 1.0}, "b": row | {"cupy": report.WRONG}}}
        with mock.patch.object(report, "installed", lambda library: library != "torch"):
            line, all_right = gpu.verdict(tables, 2)
            self.assertNotIn("cupy", gpu.verdict(tables, 2, loops_only=1)[0])
            self.assertEqual((all_right, gpu.verdict(tables, 3)[1], gpu.verdict({}, 2)[1]), (True, False, False))
        self.assertEqual(
            line, "2 of 2 results of gufunc are right; cupy has 1 of 2 times; installed, but NEVER RAN: numba, jax"
        )


class Commands(unittest.TestCase):
    @cpu_only
    @needs("matplotlib")
    def test_cpu_benchmark_prints_every_part_and_draws_a_chart(self):
        with tempfile.TemporaryDirectory() as folder:
            chart = Path(folder, "chart.svg")
            output = run_python("-m", "benchmarks.cpu", "row_sum", "peaks", "--size", "small", "--chart", chart)
            self.assertIn("<svg", chart.read_text())
        for title in (
            "textbook workload (ms)",
            "everyday workload (ms)",
            "geometric mean of 1",
            "Numba's cpu target on one thread",
            "call (µs)",
            "start (s)",
            "ms at 10x",
            "Monte Carlo (ms)",
        ):
            self.assertIn(title, output)

    @cpu_only
    def test_order_benchmark_times_each_pattern(self):
        output = run_python("-m", "benchmarks.order", "ensemble_score", "--size", "small")
        self.assertRegex(output, r"(?s)geometric mean of 1.*organ pipe.*ensemble_score( +\| +[\d.]+){5}")

    @cuda_only
    def test_gpu_benchmark_checks_a_workload_and_the_sweep(self):
        output = run_python("-m", "benchmarks.gpu", "pairwise_distances", "--size", "small")
        self.assertIn("times as fast as numba", output)
        self.assertNotIn("numba", output.splitlines()[-1])
        self.assertIn("% of copy", output)
        self.assertIn("7 of 7 results of gufunc are right", output)

    @cuda_only
    def test_launch_benchmark_compares_with_cupy(self):
        self.assertRegex(run_python("-m", "benchmarks.launch", SOFTGPU_POOL="1"), r"gufunc .* CuPy .* times")
