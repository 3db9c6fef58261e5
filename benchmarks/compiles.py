"""The time that compiling takes: over many shapes of one kernel, and as a kernel grows."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gufunc
from benchmarks import report

SHAPES = {"full": 200, "small": 3}
MOST_ROWS, MOST_COLUMNS = 256, 4096

# The clock starts after the imports and another kernel's compile, so that the libraries' start-up hides nothing.
MANY_SHAPES = """
import time
import numpy as np
from {library} import guvectorize
from benchmarks.suites import named
named("row_sum").build(guvectorize, target="cpu")(np.ones((2, 9), np.float32))
rng = np.random.default_rng(0)
arrays = [rng.random(shape, np.float32) for shape in {shapes}]
start = time.perf_counter()
softmax = named("softmax").build(guvectorize, target="cpu")
for x in arrays:
    softmax(x)
print(time.perf_counter() - start)
"""

# A kernel's head, the part that repeats, and how often it does in the short kernel.
GROWING = {
    "statements": ("    for i in range(len(a)):\n        y = a[i]\n", "        out[i] = y = y * a[i] - {k}\n", 20),
    "branches": ("    for i in range(len(a)):\n", "        if a[i] > {k}:\n            out[i] += a[i] / {k}\n", 10),
    "loops": ("", "    s = 0.0\n    for x in a:\n        s += x * out[{k}]\n    out[{k} + 1] = s\n", 3),
}


def random_shapes(count: int) -> dict[str, list[tuple[int, int]]]:
    fractions = np.random.default_rng(0).random((count, 2))
    least, most = np.array([1, 2]), np.array([MOST_ROWS, MOST_COLUMNS]) + 1
    spreads = {"uniform": least + fractions * (most - least), "log-uniform": least * (most / least) ** fractions}
    return {name: [(int(rows), int(n)) for rows, n in shapes] for name, shapes in spreads.items()}


def time_many_shapes(size: str) -> None:
    times: report.Times = {}
    for spread, shapes in random_shapes(SHAPES[size]).items():
        row = times[f"softmax on {len(shapes)} shapes, {spread}"] = {}
        for library in ("gufunc", "numba"):
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, "-c", MANY_SHAPES.format(library=library, shapes=shapes)]
                row[library] = float(subprocess.check_output(command, env=os.environ | {"GUFUNC_CACHE_DIR": cache}))
    report.print_times("empty cache (s)", times, 1, {"gufunc / numba": report.ratios(times, ["gufunc"], "numba")})


def imported(source: str, folder: str) -> Callable[..., None]:
    path = Path(folder, f"kernel_{len(os.listdir(folder))}.py")
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel  # type: ignore[no-any-return]


def first_call_seconds(head: str, part: str, repeats: int, folder: str) -> float:
    source = "def kernel(a, out):\n" + head + "".join(part.format(k=k + 1) for k in range(repeats))
    decorate = gufunc.guvectorize(["void(f4[:], f4[:])"], "(n)->(n)", target="cpu", cache=False)
    kernel, start = imported(source, folder), time.perf_counter()
    decorate(kernel)(np.zeros((8, 1000), np.float32))
    return time.perf_counter() - start


def time_growth() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        first_call_seconds(*GROWING["loops"][:2], 1, folder)  # the compiler's own start-up
        for name, (head, part, repeats) in GROWING.items():
            short, long = (first_call_seconds(head, part, n, folder) for n in (repeats, 10 * repeats))
            rows.append([f"{repeats} {name}", short, long, long / short])
    report.print_table(["compile (s)", "as given", "ten times as many", "ratio"], rows)


def measure(size: str) -> None:
    time_many_shapes(size)
    if size == "full":
        time_growth()
