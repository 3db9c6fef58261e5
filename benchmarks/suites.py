"""The suites of workloads. Each is reported by itself, so that its mean stays comparable from run to run."""

from __future__ import annotations

import argparse
from collections.abc import Collection

from benchmarks import everyday, workloads
from benchmarks.workloads import Workload

SUITES = {"textbook": workloads.WORKLOADS, "everyday": everyday.WORKLOADS}


def named(name: str) -> Workload:
    """Look a workload up, also as the `type` of a command-line argument."""
    by_name = {workload.name: workload for suite in SUITES.values() for workload in suite}
    if name not in by_name:
        raise argparse.ArgumentTypeError(f"no workload is called {name!r}; choose from {', '.join(by_name)}")
    return by_name[name]


def by_suite(chosen: Collection[Workload]) -> dict[str, list[Workload]]:
    suites = {name: [workload for workload in suite if workload in chosen] for name, suite in SUITES.items()}
    return {name: suite for name, suite in suites.items() if suite}


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", type=named, metavar="NAME")
    parser.add_argument("--suite", choices=SUITES, help="run this suite; with no suite and no name, both run")
    parser.add_argument("--size", default="full", choices=("full", "small"))
    return parser


def chosen(options: argparse.Namespace) -> dict[str, list[Workload]]:
    """What a `command_line` asks for, by suite."""
    return by_suite([*options.workloads, *SUITES.get(options.suite, ())]) or SUITES
