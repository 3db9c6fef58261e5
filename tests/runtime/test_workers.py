"""The CPU's threads."""

import os
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

from gufunc.runtime import workers
from tests.runtime.children import Children
from tests.support import build, cpu_only


def count(**variables):
    with mock.patch.dict(os.environ, dict.fromkeys(workers.VARIABLES, "") | variables):
        return workers.count()


@cpu_only
class Count(unittest.TestCase):
    def test_variables_in_their_order(self):
        with mock.patch.object(os, "sched_getaffinity", lambda _: range(6), create=True):
            self.assertEqual(count(), 6)
            self.assertEqual(count(OMP_NUM_THREADS="4,2"), 4)
            self.assertEqual(count(OMP_NUM_THREADS="many"), 6)
            self.assertEqual(count(OMP_NUM_THREADS="4", NUMBA_NUM_THREADS="64"), 6)
            self.assertEqual(count(NUMBA_NUM_THREADS="2", GUFUNC_NUM_THREADS=" 9 "), 9)

    def test_a_bad_value_of_ours_is_an_error(self):
        for text in ("0", "-1", "two", "1.5"):
            with self.assertRaisesRegex(ValueError, "GUFUNC_NUM_THREADS"):
                count(GUFUNC_NUM_THREADS=text)


@cpu_only
class Sharing(unittest.TestCase):
    def test_every_task_runs_once_for_many_callers(self):
        def call(tasks):
            done, owners = [], {}

            def run(first, stop, worker):
                stop = min(stop, first + 7)  # as if its time were up
                done.extend(range(first, stop))
                owners.setdefault(worker, set()).add(threading.get_ident())
                return stop

            workers.share(run, tasks, 3, ())
            alone = all(worker < 3 and len(threads) == 1 for worker, threads in owners.items())
            return sorted(done) == list(range(tasks)) and alone

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(call, [0, 1, 2, 3, 50, 1001] * 20)))

    def test_workers_run_at_once(self):
        meeting, seen = threading.Barrier(3, timeout=60), []
        workers.share(lambda first, stop, worker: seen.append((meeting.wait(), worker)[1]) or stop, 3, 3, ())
        self.assertCountEqual(seen, range(3))

    def test_an_interrupt_drops_the_rest_but_waits_for_what_has_begun(self):
        begun, finished, started = [], [], threading.Event()

        def run(first, stop, worker):
            if worker == 0:
                started.wait(60)
                raise KeyboardInterrupt
            begun.append(first)
            started.set()
            threading.Event().wait(0.05)
            finished.append(first)
            return stop

        with self.assertRaises(KeyboardInterrupt):
            workers.share(run, 100_000, 2, ())
        self.assertEqual(begun, finished)
        self.assertLess(len(begun), 1000)

    def test_the_number_of_threads_changes_no_bit(self):
        def spread(row, res):
            scratch = np.empty(row.shape[0])
            for i in range(row.shape[0]):
                scratch[i] = row[i] * row[i]
            res[0] = scratch[::-1].sum()

        x, results = np.random.default_rng(0).normal(size=2_000_000), set()
        for threads in ("1", "5"):
            with mock.patch.dict(os.environ, GUFUNC_NUM_THREADS=threads):
                f = build(spread, "void(float64[:], float64[:])", "(n)->()")
                results.add(f(x).tobytes() + f(x.reshape(-1, 500)).tobytes())
                self.assertRegex(f.explain(x.reshape(-1, 500)), f"tasks on {threads} thread")
        self.assertEqual(len(results), 1)


@cpu_only
@unittest.skipUnless(hasattr(os, "fork"), "needs fork and signals")
class Processes(Children):
    def test_a_forked_child_has_threads_of_its_own_and_can_compile(self):
        self.child(
            """
            import signal, threading
            x, f = np.ones((4000, 1000)), guvectorize("(n)->()", target=TARGET, cache=False)(total)
            f(x)
            compiling = threading.Thread(target=f, args=(x.astype("i4"),))
            compiling.start()
            if (pid := os.fork()) == 0:
                signal.alarm(120)
                right = (f(x) == 1000).all() and (f(x.astype("f4")) == 1000).all()
                os._exit(not (right and any(thread.name == "gufunc-1" for thread in threading.enumerate())))
            compiling.join()
            sys.exit(os.waitpid(pid, 0)[1] != 0)
            """,
            GUFUNC_NUM_THREADS="2",
        )

    def test_a_child_that_is_forked_while_another_thread_computes_a_property(self):
        self.child(
            """
            import signal, threading
            from gufunc.calls.call import Request
            cached = next(each for each in vars(Request).values() if hasattr(each, "attrname"))
            inside, done, compute = threading.Event(), threading.Event(), cached.func
            cached.func = lambda call: (inside.set(), done.wait(), compute(call))[-1]
            f = guvectorize("(n)->()", target=TARGET)(total)
            threading.Thread(target=f, args=(np.ones(3),)).start()
            assert inside.wait(60)
            cached.func = compute
            if (pid := os.fork()) == 0:
                signal.alarm(20)
                os._exit(0 if f(np.ones(4)) == 4 else 1)
            done.set()
            sys.exit(os.waitpid(pid, 0)[1] != 0)
            """
        )

    def test_ctrl_c_stops_a_call_that_would_take_hours(self):
        printed = self.child(
            """
            import signal, threading
            signal.signal(signal.SIGINT, signal.default_int_handler)
            f = guvectorize(VV, "(n)->()", target=TARGET)(total)
            x = np.broadcast_to(np.ones(2_000_000), (10_000_000, 2_000_000))
            f.explain(x)
            f(x[:100])
            threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                f(x)
            except KeyboardInterrupt:
                print(f(x[:100])[-1])
            """
        )
        self.assertEqual(printed, "2000000.0\n")
