"""Run one test module for the runner, and write its counts to a JSON file."""

import json
import sys
import unittest
from pathlib import Path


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


if __name__ == "__main__":
    module, report = sys.argv[1:]
    Path(report).write_text(json.dumps(run(module)))
