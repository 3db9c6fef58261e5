"""Run the suite on the CPU, then on a real GPU if there is one, else on the emulator.

Each module is a process of its own, and each target has a fresh compile cache.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support import ROOT, missing
from tests.worker import summary

EMULATOR = str(ROOT / "tests" / "softgpu" / "run")
SCHEDULE_TESTS = ("tests.differential", "tests.schedule")
TARGET_FREE_TESTS = ("tests.analysis", "tests.transform")  # they compile nothing, so the CPU pass runs all of them
SLOW_TESTS = ("tests.benchmarks", "tests.differential", "tests.frontend")  # go first, so that no core idles


class Pass(NamedTuple):
    """Passes on one target share a cache, so the reversed pass runs the very code that the forward pass compiled."""

    name: str
    target: str
    wrapper: tuple[str, ...] = ()
    packages: tuple[str, ...] = ("tests",)


def within(module, packages):
    return any(module == package or module.startswith(package + ".") for package in packages)


def module_name(path):
    return path.removesuffix(".py").replace("/", ".").strip(".")


def all_modules():
    return [module_name(path.relative_to(ROOT).as_posix()) for path in sorted(ROOT.glob("tests/**/test_*.py"))]


def cuda_passes():
    absent = missing("cupy", "numba_cuda")
    if not absent:
        probe = "import cupy; raise SystemExit(not cupy.is_available())"
        if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
            print("CUDA tests run on this machine's GPU.")
            return [Pass("gpu", "cuda")]
        absent = [tool for tool in ("g++", "nm") if not shutil.which(tool)] + ["Linux"] * (sys.platform != "linux")
    if absent:
        print(f"CUDA tests DO NOT RUN: neither a GPU nor the emulator can be used without {', '.join(absent)}.")
        return []
    print("There is no GPU: CUDA tests run on the emulator.", flush=True)
    subprocess.run([EMULATOR, "true"], check=True)  # builds it once, before the workers race to
    return [
        Pass("emulator", "cuda", (EMULATOR,)),
        Pass("reversed", "cuda", (EMULATOR, "env", "SOFTGPU_REVERSE=1"), SCHEDULE_TESTS),
    ]


def run_pass(pass_, modules, jobs, folder):
    """Return the counts of each module."""
    # Set after the wrapper, which names a lasting cache of its own.
    settings = ["env", f"GUFUNC_TARGET={pass_.target}", f"GUFUNC_CACHE_DIR={folder / f'cache-{pass_.target}'}"]
    settings.append("XLA_PYTHON_CLIENT_PREALLOCATE=false")  # or the first process with JAX takes most of the GPU
    (reports := folder / pass_.name).mkdir()
    command = [*pass_.wrapper, *settings, sys.executable, "-m", "tests.worker", reports, str(jobs), *modules]
    subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL)
    counts = reports / "counts.json"
    return json.loads(counts.read_text()) if counts.exists() else {"the whole pass": {"failed": 1}}


def run_all(passes, modules, jobs):
    total, failures = Counter(), []
    with tempfile.TemporaryDirectory(prefix="gufunc-tests-") as folder:
        for pass_ in passes:
            chosen = [module for module in modules if within(module, pass_.packages)]
            chosen = [module for module in chosen if pass_.target == "cpu" or not within(module, TARGET_FREE_TESTS)]
            chosen.sort(key=lambda module: not within(module, SLOW_TESTS))
            for module, counts in run_pass(pass_, chosen, jobs, Path(folder)).items():
                total.update(counts)
                if counts["failed"]:
                    failures.append(f"FAILED on {pass_.name}: {module}")
    print(*failures, summary(total), sep="\n")
    return total


def main():
    parser = argparse.ArgumentParser(prog="python -m tests", description=__doc__)
    parser.add_argument("packages", nargs="*", type=module_name, default=["tests"], help="modules or folders to run")
    parser.add_argument("--target", choices=("cpu", "cuda"), help="run only this target's passes")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    options = parser.parse_args()
    modules = [module for module in all_modules() if within(module, options.packages)]
    if unknown := [name for name in options.packages if not any(within(module, [name]) for module in modules)]:
        parser.error(f"no tests in {', '.join(unknown)}; name a module or a folder, such as tests/differential")
    passes = [Pass("cpu", "cpu")] if options.target != "cuda" else []
    passes += cuda_passes() if options.target != "cpu" else []
    total = run_all(passes, modules, options.jobs)
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
