"""After a fault, the next call works. Ctrl-C during a call is in `test_workers`."""

import gc
import os
import signal
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.calls.kernels import Case, data, fetched, flip, placed, row_sum
from tests.runtime.children import Children
from tests.support import TARGET, cpu_only, cuda_only

CALL = """
    x = np.ones((4, 100))
    print(guvectorize(VV, "(n)->()", target=TARGET)(total)(x).tolist(), "numba" in sys.modules)
    """
COMPILED, LOADED = (f"{[100.0] * 4} {compiled}\n" for compiled in (True, False))


@unittest.skipUnless(os.name == "posix", "needs signals and resource limits")
class Cache(Children):
    def test_a_process_killed_while_it_writes(self):
        dying = """
    import pathlib, signal
    def half(path, contents):
        with open(path, "wb") as file:
            file.write(contents[: len(contents) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    pathlib.Path.write_bytes = half
    """
        self.child(dying + CALL, status=-signal.SIGKILL)
        self.assertEqual([path.suffix for path in self.cache.glob("*/*")], [".tmp"])
        self.assertEqual([self.child(CALL), self.child(CALL)], [COMPILED, LOADED])

    @cpu_only
    def test_a_full_folder(self):
        full = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    """
        self.assertEqual(self.child(full + CALL, PYTHONDONTWRITEBYTECODE="1"), COMPILED)
        self.assertEqual([path.is_file() for path in self.cache.rglob("*")], [False])

    @cpu_only
    def test_a_read_only_folder_is_read_and_not_written(self):
        self.child(CALL)
        before = sorted(self.cache.rglob("*"))
        # Permissions do not stop root, so the hook refuses what they would.
        read_only = """
    def refuse(event, args):
        writes = event in ("os.mkdir", "os.rename", "os.remove", "os.utime") or event == "open" and args[2] & os.O_CREAT
        if writes and str(args[0]).startswith(os.environ["GUFUNC_CACHE_DIR"]):
            raise PermissionError(13, "Permission denied")
    sys.addaudithook(refuse)
    """
        self.assertEqual(self.child(read_only + CALL + CALL.replace("4, 100", "100, 4")).splitlines(True)[0], LOADED)
        self.assertEqual(sorted(self.cache.rglob("*")), before)

    @cpu_only
    def test_eight_processes_fill_one_cache(self):
        script = """
    f = guvectorize("(n)->()", target=TARGET)(total)
    print([int(f(np.ones(50, dtype))) for dtype in ("f8", "i4", "f4")], "numba" in sys.modules)
    """
        with ThreadPoolExecutor(8) as pool:
            printed = list(pool.map(self.child, [script] * 8))
        self.assertEqual({line.rpartition(" ")[0] for line in printed}, {"[50, 50, 50]"})
        self.assertEqual([path.suffix for path in self.cache.glob("*/*")], [".code"] * 3)
        self.assertEqual(self.child(script), "[50, 50, 50] False\n")


@unittest.skipUnless(os.name == "posix", "needs signals")
class Interrupts(Children):
    def test_ctrl_c_at_each_stage_of_a_compile(self):
        printed = self.child(
            """
            import signal, threading
            signal.signal(signal.SIGINT, signal.default_int_handler)
            f, x = guvectorize(VV, "(n)->()", target=TARGET)(total), np.ones((4, 100))
            for stage in "inline judge print_program <module> interpret propagate lower_inst write_bytes".split():
                def interrupt(frame, event, argument):
                    waited_for = stage != "<module>" or frame.f_globals["__name__"] == "gufunc.backend.translate"
                    if event == "call" and frame.f_code.co_name == stage and waited_for:
                        sys.setprofile(None)
                        signal.raise_signal(signal.SIGINT)
                sys.setprofile(interrupt)
                try:
                    f(x)
                except KeyboardInterrupt:
                    print(stage)
            other = threading.Thread(target=lambda: print(f(x).tolist()), daemon=True)  # no lock is left held
            other.start()
            other.join(200)
            """
        )
        *stages, result = printed.splitlines()
        self.assertEqual((len(stages), result), (8, str([100.0] * 4)))
        self.assertEqual([path.suffix for path in self.cache.glob("*/*")], [".code"])


class Memory(Case):
    def setUp(self):
        """A pool of its own, since the emulator turns CuPy's off."""
        self.pool = None
        if TARGET == "cuda":
            import cupy

            self.pool = cupy.cuda.MemoryPool()
            self.enterContext(cupy.cuda.using_allocator(self.pool.malloc))

    @cuda_only
    def test_out_of_device_memory(self):
        x = placed(data(300, 1000))
        self.pool.set_limit(self.pool.total_bytes() + 1000)
        self.assertRaises(MemoryError, flip, x)
        self.assertRaises(MemoryError, flip, x, out=x)  # needs a copy of its input
        self.pool.set_limit(0)
        self.same(fetched(flip(x)), data(300, 1000)[:, ::-1])

    def test_100_000_calls_over_1_000_shapes_keep_nothing(self):
        whole = placed(data(3000))
        arrays = [whole[: rows * n].reshape(rows, n) for rows in range(33, 133) for n in range(5, 15)]

        def held_after(rounds):
            for _ in range(rounds):
                for array in arrays:
                    result = row_sum(array)
                fetched(result)
            gc.collect()
            device_bytes = self.pool and self.pool.total_bytes()
            return sys.getallocatedblocks(), sys.getrefcount(whole), sys.getrefcount(array), device_bytes

        (blocks, *before), (later, *after) = held_after(2), held_after(100)
        self.assertEqual(after, before)
        self.assertLess(later - blocks, 500)
