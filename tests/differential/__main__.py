"""Check random kernels for as long as you like. GUFUNC_TARGET picks the target."""

import argparse
import itertools
import sys
import time
import traceback

from tests.differential.generator import Case
from tests.differential.patterns import FAMILIES
from tests.support import EMULATED


def passes(seed, families):
    print(f"seed {seed}: ", end="", flush=True)
    try:
        schedules = Case(seed, families).check()
    except Exception:
        print("FAILED", traceback.format_exc(), sep="\n", flush=True)
        if EMULATED:
            import softgpu

            softgpu.clear_fault()
        return False
    print(*schedules, sep="; ", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="check just these")
    parser.add_argument("--start", type=int, default=1000, help="the first seed")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--family", action="append", choices=FAMILIES, help="use only these patterns (repeatable)")
    options = parser.parse_args()
    end = time.monotonic() + 60 * options.minutes
    seeds = options.seeds or itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(options.start))
    results = {seed: passes(seed, options.family or tuple(FAMILIES)) for seed in seeds}
    failed = [seed for seed, passed in results.items() if not passed]
    if failed:
        print("failing seeds:", *failed)
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
