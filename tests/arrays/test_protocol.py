"""Classes that take over ufuncs, subclasses, and masked arrays."""

import numpy as np

from gufunc import vectorize
from tests.calls.kernels import Case, data, dot, ends, flip, row_sum
from tests.support import cpu_only


class Recorder:
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return type(self), ufunc, method, inputs, keywords


class LaterRecorder(Recorder):
    pass


class Declines:
    def __array_ufunc__(self, *args, **keywords):
        return NotImplemented


class OptsOut:
    __array_ufunc__ = None


class Tagged(np.ndarray):
    pass


class Preferred(np.ndarray):
    __array_priority__ = 5


@cpu_only
class Overrides(Case):
    def test_override_gets_the_inputs_and_out_as_a_tuple(self):
        one = Recorder()
        self.assertEqual(dot(1, one, axis=0), (Recorder, dot, "__call__", (1, one), {"axis": 0}))
        self.assertEqual(dot(1, 2, one), (Recorder, dot, "__call__", (1, 2), {"out": (one,)}))

    def test_subclasses_go_first_and_not_implemented_passes_on(self):
        self.assertIs(dot(Recorder(), LaterRecorder())[0], LaterRecorder)
        self.assertIs(dot(Declines(), Recorder())[0], Recorder)
        for value, reason in ((Declines(), "NotImplemented"), (OptsOut(), "does not support ufuncs")):
            with self.assertRaisesRegex(TypeError, reason):
                dot(data(3), value)

    def test_methods_are_handed_over_too(self):
        add, one = vectorize(lambda a, b: a + b), Recorder()
        self.assertEqual(add.reduce(one, 1)[2:], ("reduce", (one,), {"axis": 1}))
        self.assertEqual(add.accumulate(1, out=one)[2:], ("accumulate", (1,), {"out": (one,)}))
        self.assertEqual(add.reduceat(one, 2)[2:], ("reduceat", (one, 2), {}))
        self.assertEqual(add.outer(1, one)[2:], ("outer", (1, one), {}))
        self.assertEqual(add.at(one, 0, 1)[2:], ("at", (one, 0, 1), {}))
        self.assertEqual(add(1, 2, where=one)[2:], ("__call__", (1, 2), {"where": one}))

    def test_subclass_that_defers_to_ndarray(self):
        class Unwraps(np.ndarray):
            def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
                return super().__array_ufunc__(ufunc, method, *map(np.asarray, inputs), **keywords)

        self.same(row_sum(data(4, 3).view(Unwraps)), data(4, 3).sum(-1))


class Subclasses(Case):
    def test_class_of_the_result_is_numpys(self):
        x = data(4, 3)
        for a, b in [(x, x.view(Tagged)), (x.view(Tagged), x.view(Preferred)), (x[0].view(Tagged), x[0])]:
            for subok in (True, False):
                got, want = dot(a, b, subok=subok), np.vecdot(a, b, subok=subok)
                self.assertIs(type(got), type(want))
                self.same(got, want)

    def test_out_of_a_subclass_is_returned_itself(self):
        out = np.zeros(4).view(Tagged)
        self.assertIs(row_sum(data(4, 3), out), out)
        self.same(out, data(4, 3).sum(-1))


class Masks(Case):
    x = np.ma.masked_equal([[1.0, -999.0, 2.0], [3.0, 4.0, 5.0]], -999.0)

    def test_a_masked_value_masks_all_results_of_its_row(self):
        self.assertEqual(row_sum(self.x).tolist(), [None, 12.0])
        self.assertEqual(row_sum(self.x, axis=0, keepdims=True).tolist(), [[4.0, None, 7.0]])
        self.assertEqual(flip(self.x, subok=False).tolist(), [[None] * 3, [5.0, 4.0, 3.0]])
        self.assertEqual([end.tolist() for end in ends(self.x)], [[None, 3.0], [None, 5.0]])
        self.assertEqual(dot(np.ones((2, 1, 3)), self.x).tolist(), [[None, 12.0]] * 2)
        self.assertIs(row_sum(self.x[0]), np.ma.masked)

    def test_out_must_be_able_to_hold_the_mask(self):
        self.assertEqual(row_sum(self.x, out=np.ma.masked_all(2)).tolist(), [None, 12.0])
        out = np.zeros(2)
        with self.assertRaisesRegex(TypeError, "cannot hold a mask"):
            row_sum(self.x, out)
        self.same(out, np.zeros(2))
