"""Check random kernels for as long as you like, on the CPU and on a GPU or the emulator at once."""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback

from tests.__main__ import Pass, cuda_passes
from tests.differential.generator import DIETS, search
from tests.support import EMULATED, TARGET


def run_here(options):
    """Batch after batch, in this process. Returns whether all passed."""
    passed, failures, end = set(), 0, time.monotonic() + 60 * options.minutes
    diets = options.diet or list(DIETS)
    if options.family:
        diets = [name for name in diets if DIETS[name].families.keys() & options.family]

    def check(case):
        if case in passed:
            return
        if options.verbose:
            print(case, flush=True)
        try:
            case.check(options.schedules)
        finally:
            if EMULATED:
                import softgpu

                softgpu.clear_fault()
        passed.add(case)

    for number in itertools.count(options.seed):
        diet = diets[number % len(diets)]
        families = [name for name in options.family if name in DIETS[diet].families]
        try:
            search(check, number, families, options.shrink, diet)
        except Exception:
            failures += 1
            print(f"{TARGET}: seed {number} FAILED", traceback.format_exc(limit=-4), sep="\n")
        kernels = len({case.source for case in passed})
        print(f"{TARGET}: to seed {number}, {kernels} different kernels passed, {failures} failed", flush=True)
        if time.monotonic() > end:
            return not failures


def run_on_each_target(seed):
    """The same seeds on each. The faster target gets further."""
    with tempfile.TemporaryDirectory(prefix="gufunc-fuzz-") as cache:
        command = [sys.executable, "-X", "faulthandler", "-m", __package__, *sys.argv[1:], "--seed", str(seed)]
        command = [f"GUFUNC_CACHE_DIR={cache}", *command]
        processes = [
            subprocess.Popen([*each.wrapper, "env", f"GUFUNC_TARGET={each.target}", *command])
            for each in [Pass("cpu", "cpu"), *cuda_passes()[:1]]
        ]
        return not any([process.wait() for process in processes])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="0 runs one batch")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the first batch")
    families = sorted({name for diet in DIETS.values() for name in diet.families})
    parser.add_argument("--diet", action="append", choices=DIETS, help="use only this diet; by default, each in turn")
    parser.add_argument("--family", action="append", default=[], choices=families, help="use only these patterns")
    parser.add_argument("--schedules", type=int, help="run at most so many for each kernel, to get through more")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="report a failure as it was found")
    parser.add_argument("--verbose", action="store_true", help="print each case first, to find one that crashes")
    options = parser.parse_args()
    return not (run_here(options) if "GUFUNC_TARGET" in os.environ else run_on_each_target(options.seed))


if __name__ == "__main__":
    sys.exit(main())
