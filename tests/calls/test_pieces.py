"""Host data streams through the device in pieces, and `progress=True` counts them."""

import contextlib
import io
from unittest import mock

import numpy as np

from gufunc.calls import pieces
from tests.calls.kernels import VV, VVV, Case, data, dot_rows, fetched, flip_row, placed, take_first
from tests.calls.test_writes import add_large
from tests.support import EMULATED, build, cuda_only, emulator_only, needs

if EMULATED:
    import softgpu


@needs("tqdm")
class SmallPieces(Case):
    """On the CPU only a progress bar cuts a call, so every call here asks for one."""

    def setUp(self):
        self.enterContext(mock.patch.object(pieces, "PIECE_BYTES", 2400))
        self.bar = self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def test_broadcasting_and_the_bar(self):
        dot = build(dot_rows, VVV, "(n),(n)->()")
        for a, b in [(data(9, 1, 100), data(5, 100)), (data(9, 5, 100), placed(data(100)))]:
            self.same(fetched(dot(a, b, progress=True)), np.vecdot(a, fetched(b)))
            self.assertIn("45/45", self.bar.getvalue())
        self.same(dot(data(400), data(400), progress=True), data(400) @ data(400))
        self.same(dot(data(0, 4), data(4), progress=True), np.zeros(0))

    def test_axis_overlap_and_partly_written_outputs(self):
        flip, add = build(flip_row, VV, "(n)->(n)"), build(add_large, VV, "(n)->(n)")
        x = data(40, 30)
        self.same(flip(x, axis=0, progress=True), x[::-1])
        self.same(add(x, progress=True), np.where(x > 4, x, 0))
        flip(x[:-1], out=x[1:], progress=True)
        self.same(x[1:], data(40, 30)[:-1, ::-1])

    def test_written_input(self):
        x = data(40, 30)
        self.same(build(take_first, VV, "(n)->()")(x, progress=True), data(40, 30)[:, 0])
        self.same(x, data(40, 30) * (np.arange(30) > 0))

    @cuda_only
    def test_the_callers_stream_stays_and_pinned_inputs_may_change(self):
        import cupy
        import cupyx

        a, b, stream = cupyx.empty_pinned((45, 100)), cupyx.empty_pinned(100), cupy.cuda.Stream(non_blocking=True)
        self.addCleanup(cupy.cuda.Stream.null.use)
        stream.use()
        for out in (None, cupy.empty(45)):
            a[:], b[:] = 1, 2
            got = build(dot_rows, VVV, "(n),(n)->()")(a, b, out=out)
            a[:], b[:] = 0, 0
            self.assertIs(cupy.cuda.get_current_stream(), stream)
            self.same(fetched(got), np.full(45, 200.0))

    @emulator_only
    def test_input_that_all_rows_share_is_sent_once(self):
        a, b = data(45, 100), data(100)
        with softgpu.count() as counts:
            self.same(build(dot_rows, VVV, "(n),(n)->()")(a, b), a @ b)
        self.assertGreater(counts.launches, 10)
        self.assertEqual((counts.to_device_bytes, counts.to_host_bytes), (a.nbytes + b.nbytes, 45 * 8))


@emulator_only
class SmallDevice(Case):
    def test_320_megabytes_go_through_a_device_of_256(self):
        self.scripts(
            """
            from tests.calls.kernels import ends
            x = np.memmap("rows", "f8", "w+", shape=(40_000, 1_000))
            x[:, 0], x[:, -1] = np.arange(40_000), -1
            first, last = ends(x)
            assert (first == np.arange(40_000)).all() and (last == -1).all()
            try:
                ends(x.reshape(1, -1))
            except MemoryError as error:
                assert "n = 40,000,000" in str(error) and "320,000,016 bytes" in str(error), error
            else:
                raise AssertionError
            """,
            SOFTGPU_MEMORY_MB="256",
        )
