"""Check jvp against central differences and vjp against jvp, on the target that GUFUNC_TARGET names."""

import argparse
import collections
import functools
import itertools
import sys
import traceback
import unittest

from tests.derive import library, test_library, trials
from tests.derive.test_workloads import differentiable
from tests.frontend.table import GROUPS
from tests.support import EMULATED, TARGET


def kernels(options):
    check = trials.interpret if options.interpret else functools.partial(trials.compile_and_run, most=options.schedules)
    cases = trials.generated(options.seed, *[options.diet] * bool(options.diet))
    for number, case in enumerate(itertools.islice(cases, options.kernels)):
        if number >= options.skip:
            yield f"kernel {number}:{case}", lambda case=case: check(trials.of_case(case))


def workloads(options):
    for workload in differentiable(each_once=False)[options.skip :]:
        yield (
            workload.name,
            lambda each=workload: trials.compile_and_run(trials.of_workload(each), most=options.schedules),
        )


def expressions(options):
    def check(case, dtype):
        count, failures = library.check(case, dtype, options.order)
        if failures:
            raise AssertionError("\n".join(failures))
        return collections.Counter(expressions=int(count > 0), tangents=count)

    def special_matrices():
        test_library.Matrices.costly_order = options.order
        result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(test_library.Matrices))
        assert result.wasSuccessful()
        return collections.Counter(tests=result.testsRun)

    for case in (case for name in options.library or GROUPS for case in GROUPS[name]):
        for dtype in ("float64", "complex128")[: 1 + ("complex" in case.dtypes)]:
            yield f"{case.text} in {dtype}", functools.partial(check, case, dtype)
    if "FITS" in (options.library or GROUPS):
        yield "special matrices", special_matrices


def run(checks, where, verbose):
    """Returns how many failed."""
    counts = collections.Counter(failed=0)
    for number, (name, check) in enumerate(checks, 1):
        if verbose:
            print(name, flush=True)
        try:
            counts.update(check())
        except Exception:
            counts["failed"] += 1
            print(f"FAILED {name}", traceback.format_exc(limit=-3), sep="\n", flush=True)
            if EMULATED:
                import softgpu

                softgpu.clear_fault()
        if verbose or number % 50 == 0:
            print(f"{where}, so far: {dict(counts)}", flush=True)
    print(f"{where}: {dict(counts)}")
    return counts["failed"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.derive", description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--kernels", type=int, help="so many generated kernels")
    what.add_argument("--workloads", action="store_true", help="the textbook and everyday workloads")
    what.add_argument("--library", nargs="*", choices=GROUPS, help="these groups of the library's table, or all")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch of kernels")
    parser.add_argument("--diet", action="append", choices=("exact", "wild", "tangle"), help="use only this diet")
    parser.add_argument("--skip", type=int, default=0, help="so many of the first kernels or workloads")
    parser.add_argument(
        "--interpret", action="store_true", help="run kernels in the IR's interpreter, as the library is"
    )
    parser.add_argument("--schedules", type=int, help="run at most so many for each mode, to get through more")
    parser.add_argument("--order", type=int, default=1, choices=(1, 2), help="of the library's derivatives")
    parser.add_argument("--verbose", action="store_true", help="print each case first, to find one that crashes")
    options = parser.parse_args()
    checks = workloads if options.workloads else expressions if options.kernels is None else kernels
    is_interpreted = checks is expressions or (checks is kernels and options.interpret)
    return run(checks(options), "interpreter" if is_interpreted else TARGET, options.verbose) > 0


if __name__ == "__main__":
    sys.exit(main())
