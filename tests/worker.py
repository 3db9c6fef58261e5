"""Run the modules of one pass for the runner, and write the counts of each to a JSON file.

Each module has a process of its own, forked from one that has imported the compilers.
"""

import faulthandler
import json
import multiprocessing
import os
import sys
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

SECONDS_PER_MODULE = 1200


class Result(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1

    def counts(self):
        broken = [test for test, _ in self.failures + self.errors] + self.unexpectedSuccesses
        failed = {getattr(test, "test_case", test).id() for test in broken}  # a test's subtests count once
        return {"passed": self.passed, "failed": len(failed), "skipped": len(self.skipped + self.expectedFailures)}


def run(module):
    try:
        suite = unittest.defaultTestLoader.loadTestsFromName(module)
    except unittest.SkipTest:  # the module needs a library that is missing
        return {"skipped": 1}
    return unittest.TextTestRunner(resultclass=Result, verbosity=2).run(suite).counts()


def summary(counts):
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"


def in_child(module, report, log):
    with log.open("w") as output:
        for stream in sys.stdout, sys.stderr:
            os.dup2(output.fileno(), stream.fileno())
    faulthandler.enable()
    multiprocessing.set_start_method(None, force=True)  # as in a new interpreter
    report.write_text(json.dumps(run(module)))


def run_module(context, module, folder):
    """Return the module's counts, its time and all that it printed."""
    report, log = folder / f"{module}.json", folder / f"{module}.log"
    log.touch()
    process, start = context.Process(target=in_child, args=(module, report, log)), time.monotonic()
    process.start()
    process.join(SECONDS_PER_MODULE)
    crash = f"The process ended with status {process.exitcode}." if process.exitcode else ""
    if process.is_alive():
        process.kill()
        crash = f"The process was stopped after {SECONDS_PER_MODULE} seconds."
    counts = Counter(json.loads(report.read_text()) if report.exists() else {})
    counts["failed"] += bool(crash) or not report.exists()
    return counts, time.monotonic() - start, log.read_text(errors="replace") + crash


def main(folder, jobs, *modules):
    """The folder bears the name of the pass."""
    folder, results = Path(folder), {}
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(["tests.preload"])
    pool = ThreadPoolExecutor(int(jobs))
    try:
        running = {pool.submit(run_module, context, module, folder): module for module in modules}
        for future in as_completed(running):
            module, (counts, seconds, output) = running[future], future.result()
            results[module] = counts
            print(f"{folder.name:9}{module:48}{seconds:6.1f} s  {summary(counts)}", flush=True)
            if counts["failed"]:
                print(output, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    (folder / "counts.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
