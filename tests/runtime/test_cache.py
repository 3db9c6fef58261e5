"""The disk cache: it saves compiles, never serves stale code, and costs no more than a compile when it is broken."""

import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.backend import build as backend
from gufunc.backend import cache
from tests.runtime.children import Children
from tests.support import TARGET, build, cpu_only, cuda_only

SCRIPT = """
    import settings

    def lowered(row, res):
        res[0] = settings.helper(row[0]) * settings.SCALE + settings.TABLE[int(row[0])]

    def whole(row, res):
        res[0] = settings.helper(row[0]["x"]) * settings.SCALE + settings.TABLE[int(row[0]["x"])]

    out = np.zeros(2)
    guvectorize(VV, "(n)->()", target=TARGET)(lowered)(np.ones((1, 3)), out=out[:1])
    print("numba" in sys.modules)
    guvectorize("(n)->()", target=TARGET)(whole)(np.ones((1, 3), [("x", "f8")]), out=out[1:])
    print("numba" in sys.modules, *out)
    """


class AcrossProcesses(Children):
    def run_with(self, shift=1, scale=2, entry=0):
        settings = (
            f"import numpy\nSCALE, TABLE = {scale}, numpy.array([0, {entry}])\ndef helper(x): return x + {shift}\n"
        )
        (self.folder / "settings.py").write_text(settings)
        return self.child(SCRIPT, PYTHONDONTWRITEBYTECODE="1").split()

    def files(self):
        return {path: path.stat().st_ino for path in self.cache.rglob("*.code")}

    def test_warm_starts_compile_nothing_and_edits_take_effect(self):
        self.assertEqual(self.run_with(), ["True", "True", "4.0", "4.0"])
        written = self.files()
        self.assertEqual(self.run_with(), ["False", str(TARGET == "cpu"), "4.0", "4.0"])
        self.assertEqual(self.files(), written)
        self.assertEqual(self.run_with(shift=2)[2:], ["6.0", "6.0"])
        self.assertEqual(self.run_with(scale=3)[2:], ["6.0", "6.0"])
        self.assertEqual(self.run_with(entry=5)[2:], ["9.0", "9.0"])


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, GUFUNC_CACHE_DIR=str(self.folder)))

    def files(self):
        return [path for path in self.folder.rglob("*") if path.is_file()]


class Calls(InFolder):
    def scaled(self, factor, **options):
        def kernel(row, res):
            res[0] = row[0] * factor

        got = build(kernel, "void(float64[:], float64[:])", "(n)->()", **options)(np.ones((2, 3)))
        assert_array_equal(got, [factor, factor])

    def test_cache_false_writes_nothing(self):
        self.scaled(1.2345, cache=False)
        self.assertEqual(self.files(), [])

    def test_a_folder_that_cannot_be_made_costs_only_a_compile(self):
        (self.folder / "file").touch()
        with mock.patch.dict(os.environ, GUFUNC_CACHE_DIR=str(self.folder / "file" / "cache")):
            self.scaled(2.3456)

    def test_damaged_code_is_compiled_again_and_replaced(self):
        with mock.patch.dict("gufunc.backend.build._loaded"):
            self.scaled(3.4567)
        (path,) = self.files()
        path.write_bytes(path.read_bytes()[:-50])
        self.scaled(3.4567)
        self.assertIsNotNone(cache.read(path.stem))

    @cpu_only
    def test_another_processor_has_other_code(self):
        from gufunc.backend import native

        self.scaled(4.5678)
        with mock.patch.object(native, "processor", return_value=(native.processor()[0], "generic", "")):
            self.scaled(4.5678)
        self.assertEqual(len(self.files()), 2)

    @cuda_only
    def test_another_toolkit_has_other_code(self):
        self.scaled(5.6789)
        self.assertNotIn(None, backend.toolkit())
        installed = backend.version
        with mock.patch.object(backend, "version", lambda p: "12.1" if p == "nvidia-nvjitlink-cu12" else installed(p)):
            self.scaled(5.6789)
        self.assertEqual(len(self.files()), 2)
        self.addCleanup(backend.toolkit.cache_clear)
        libdevice = Path(self.enterContext(tempfile.TemporaryDirectory()), "libdevice.10.bc")
        for contents in (b"a toolkit that no package describes", b"its update"):
            libdevice.write_bytes(contents)
            backend.toolkit.cache_clear()
            with mock.patch("cuda.pathfinder.find_bitcode_lib", return_value=str(libdevice)):
                backend.toolkit()
            self.scaled(5.6789)
        self.assertEqual(len(self.files()), 4)


@cpu_only
class Files(InFolder):
    def test_a_changed_or_misplaced_file_is_a_miss(self):
        first, second = "a" * 64, "a" * 63 + "b"
        cache.write(first, b"code")
        (path,) = self.files()
        sound = path.read_bytes()
        self.assertEqual(cache.read(first), b"code")
        path.with_stem(second).write_bytes(sound)
        self.assertIsNone(cache.read(second))
        for damaged in (b"", sound[:-1], sound + b"!", sound.replace(b"code", b"cove"), b"something else entirely"):
            path.write_bytes(damaged)
            self.assertIsNone(cache.read(first))

    def test_a_reader_sees_a_whole_file_among_many_writers(self):
        name, versions = cache.key("contended"), [bytes([k]) * 200_000 for k in range(4)]

        def write_and_read(k):
            cache.write(name, versions[k % 4])
            return cache.read(name) in versions

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(write_and_read, range(100))))
        self.assertEqual(len(self.files()), 1)

    def test_the_least_recently_used_go_and_strangers_stay(self):
        names = [f"{k:064x}" for k in range(4)]
        with mock.patch.object(cache, "LIMIT_BYTES", cache.SHARDS * 3500):
            for name in names[:3]:
                cache.write(name, bytes(1000))
            stranger, abandoned = self.folder / "0" / "notes.code", self.folder / "0" / f"{names[0]}.{'0' * 32}.tmp"
            stranger.write_bytes(bytes(10_000))
            abandoned.touch()
            for age, path in enumerate(sorted(self.files())):
                os.utime(path, (age, age))
            cache.read(names[0])
            cache.write(names[3], bytes(1000))
        self.assertEqual([cache.read(name) is not None for name in names], [True, False, True, True])
        self.assertEqual((stranger.exists(), abandoned.exists()), (True, False))
