"""Calls that are captured in a CUDA graph: what they allocate must last, and what cannot be replayed is refused."""

import contextlib
import io
from types import SimpleNamespace
from unittest import mock

import numpy as np

import gufunc
from gufunc.buffers import streams, tensors
from gufunc.calls import pieces
from tests.arrays.test_device import Exported, ready
from tests.calls.kernels import Case, data, dot, flip, row_sum
from tests.support import TARGET, cuda_only, needs

if TARGET == "cuda":
    import cupy

add = gufunc.vectorize(lambda a, b: a + b, identity=0)
X, LONG = data(4, 3), data(2, 150_000)


@cuda_only
class Graphs(Case):
    def setUp(self):
        self.pool = cupy.cuda.MemoryPool()
        self.enterContext(cupy.cuda.using_allocator(self.pool.malloc))
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def capture(self, work):
        """In the strict mode that PyTorch uses, and with a pool that has to grow."""
        cupy.cuda.Device().synchronize()
        self.pool.free_all_blocks()
        self.stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            result = work()
        finally:
            graph = self.stream.end_capture()
        return graph, result

    def check(self, call, host, expected, fresh_input=ready):
        """No memory of the captured call is free again, and a replay sees new input."""
        x = fresh_input(host)
        with self.stream:
            call(x)
            with mock.patch.object(cupy.cuda, "get_allocator", lambda: self.counting):
                self.blocks = []
                graph, result = self.capture(lambda: call(x))
            taken = [self.pool.malloc(size) for _, size in self.blocks for _ in range(3)]
            self.assertTrue(self.blocks)
            self.assertFalse({address for address, _ in self.blocks} & {block.ptr for block in taken})
            x.set(2 * host)
            graph.launch()
            self.same(result.get(), expected(2 * host))

    def counting(self, size):
        block = self.pool.malloc(size)
        self.blocks += [(block.ptr, size)] if size else []
        return block

    def test_cast_of_an_input(self):
        for dtype in ("f4", "i4"):
            self.check(row_sum, X.astype(dtype), lambda x: x.sum(-1, "f8"))

    def test_cast_of_an_output(self):
        out = ready(np.zeros((4, 3), "f4"))
        self.check(lambda x: flip(x, out=out), X, lambda x: x[:, ::-1].astype("f4"))

    def test_copy_of_an_input_that_overlaps_the_output(self):
        self.check(lambda x: flip(x, out=x), X, lambda x: x[:, ::-1])

    def test_workspace(self):
        self.check(row_sum, LONG, lambda x: x.sum(-1))

    def test_result_that_the_caller_drops(self):
        self.check(lambda x: row_sum(flip(x)), X, lambda x: x.sum(-1))

    def test_copy_that_a_method_makes(self):
        self.check(lambda x: add.reduce(x.T, axis=None), X, np.sum)

    @needs("tqdm")
    def test_call_in_pieces(self):
        with contextlib.redirect_stderr(io.StringIO()):
            self.check(lambda x: row_sum(x, progress=True), X, lambda x: x.sum(-1))

    def test_foreign_array_and_given_stream(self):
        self.check(lambda x: row_sum(Exported(x), stream=self.stream.ptr), X.astype("i4"), lambda x: x.sum(-1, "f8"))

    def test_intermediates_and_copied_sources_of_a_fused_chain(self):
        def unaligned(host):
            memory = cupy.empty(host.nbytes + 1, "u1").data + 1
            return cupy.ndarray(host.shape, host.dtype, memory)

        def chain(x):
            lazy = gufunc.lazy(x)
            return row_sum(lazy - lazy.sum(0)).compute()

        for place in (ready, unaligned):
            self.check(chain, X, lambda x: (x - x.sum(0)).sum(-1), place)

    def test_what_cannot_be_replayed_is_refused_and_the_capture_goes_on(self):
        x, other = ready(X), cupy.cuda.Stream(non_blocking=True)
        self.enterContext(mock.patch.object(pieces, "PIECE_BYTES", 2400))
        calls = [
            lambda: dot(x, X),
            lambda: dot(x[0], data(200, 3)),
            lambda: row_sum(x, out=np.zeros(4)),
            lambda: add.reduceat(x, [0, 2]),
            lambda: row_sum(x, stream=other),
        ]

        def work():
            for call in calls:
                self.assertRaisesRegex(RuntimeError, "captur", call)
            return row_sum(x)

        with self.stream:
            graph, result = self.capture(work)
            graph.launch()
            self.same(result.get(), X.sum(-1))

    def test_the_threads_capture_mode_is_put_back(self):
        x = ready(X)

        def work():
            row_sum(x)
            cupy.cuda.Memory(8)

        with self.stream, self.assertRaises(cupy.cuda.runtime.CUDARuntimeError):
            self.capture(work)

    def test_pytorchs_capture_takes_nothing_from_cupys_pool(self):
        """Plays PyTorch's part, since the emulator cannot run a CUDA build of it."""
        x, out, arena, sizes = ready(LONG.astype("i4")), ready(np.zeros(2)), cupy.empty(1 << 23, "u1"), []

        def empty(size, dtype, device):
            sizes.append(-(-size // 512) * 512)
            return arena[sum(sizes[:-1]) :][:size]

        def work():
            with tensors.on_current_stream(SimpleNamespace(device=SimpleNamespace(index=0))):
                row_sum(x, out=out)

        row_sum(x)
        torch = SimpleNamespace(empty=empty, uint8=None)
        with (
            mock.patch.multiple(tensors, view=lambda array: array, current_stream=lambda tensor: self.stream.ptr),
            mock.patch.object(tensors, "sys", SimpleNamespace(modules={"torch": torch})),
            cupy.cuda.using_allocator(mock.Mock(side_effect=AssertionError("CuPy's allocator was used"))),
        ):
            graph, _ = self.capture(work)
        self.assertEqual(len(sizes), 2, "the cast and the workspace")
        graph.launch(self.stream)
        self.same(out.get(self.stream), LONG.sum(-1))
        self.assertTrue(streams.same(cupy.cuda.get_current_stream(), cupy.cuda.Stream.null))
