"""Prints gufunc's versions, devices and cache, and what is missing for CUDA."""

from __future__ import annotations

import argparse
import contextlib
import platform
from collections.abc import Iterator

from gufunc.backend import build, cache
from gufunc.runtime import devices, toolkit, workers

PACKAGES = ("gufunc", *build.CUDA_PACKAGES, "cupy", "cupy-cuda12x", "cupy-cuda13x")


def versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    yield from (f"{name} {found}" for name in PACKAGES if (found := build.version(name)))


def processors() -> Iterator[str]:
    yield f"CPU: {platform.machine()}, {workers.count()} threads"
    if reason := devices.obstacle():
        yield f"CUDA is not available: {reason}"
        return
    runtime = devices.cupy().cuda.runtime
    major, rest = divmod(runtime.driverGetVersion(), 1000)
    yield f"CUDA driver: {major}.{rest // 10}"
    if found := toolkit.releases():
        yield "CUDA compiler: NVVM {}, nvJitLink {}".format(*map(toolkit.spelled, found))
    for device in range(runtime.getDeviceCount()):
        gpu = runtime.getDeviceProperties(device)
        name, memory = gpu["name"].decode(), gpu["totalGlobalMem"] / 2**30
        yield f"GPU {device}: {name}, compute capability {gpu['major']}.{gpu['minor']}, {memory:.1f} GiB"


def cache_state() -> str:
    sizes = []
    for path in cache.entries():
        with contextlib.suppress(FileNotFoundError):  # another process may be trimming
            sizes.append(path.stat().st_size)
    return f"cache: {cache.folder()}, {len(sizes):,} files, {sum(sizes) / 2**20:.2f} of {cache.LIMIT_BYTES >> 20} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gufunc", description=__doc__)
    parser.add_argument("--clear-cache", action="store_true", help="delete the compiled code on disk")
    try:
        if parser.parse_args().clear_cache:
            for path in cache.entries():
                path.unlink(missing_ok=True)
        else:
            print(*versions(), *processors(), sep="\n")
        print(cache_state())
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
