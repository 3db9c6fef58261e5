"""What the tests share. `GUFUNC_TARGET` picks the target, and `make test` runs the suite once for each."""

import importlib.util
import linecache
import os
import subprocess
import sys
import unittest
import uuid
from pathlib import Path

import numpy as np

from gufunc.ir import passes, verify

ROOT = Path(__file__).resolve().parent.parent
TARGET = os.environ.get("GUFUNC_TARGET", "cpu")
EMULATED = importlib.util.find_spec("softgpu") is not None

passes.observers.append(verify.verify_output)  # for every test, however it is run

cuda_only = unittest.skipUnless(TARGET == "cuda", "runs in the CUDA pass")
cpu_only = unittest.skipUnless(TARGET == "cpu", "runs in the CPU pass")
emulator_only = unittest.skipUnless(TARGET == "cuda" and EMULATED, "needs the emulator")


def missing(*packages):
    return [name for name in packages if importlib.util.find_spec(name) is None]


def needs(*packages):
    absent = missing(*packages)
    return unittest.skipIf(absent, "needs " + ", ".join(absent))


def build(kernel, signatures, layout, **options):
    """`kernel` as a ufunc on the target under test. `signatures` is one signature, a list, or None to infer types."""
    from gufunc import guvectorize

    options.setdefault("target", TARGET)
    if signatures is None:
        return guvectorize(layout, **options)(kernel)
    return guvectorize([signatures] if isinstance(signatures, str) else signatures, layout, **options)(kernel)


def define(source, scope=()):
    """The function `kernel` of a module with this text. Its source can be found, as a notebook cell's can."""
    path = f"generated-{uuid.uuid4().hex}.py"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    names = dict(scope, __name__="generated", np=np)
    exec(compile(source, path, "exec"), names)
    return names["kernel"]


def run_python(*arguments, **environment):
    """What a new interpreter prints, started in the repository's root. The test fails if the interpreter does."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise AssertionError(f"{' '.join(command)} ended with status {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout
