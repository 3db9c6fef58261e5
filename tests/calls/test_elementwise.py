"""`vectorize`: calls, `where=`, and the methods of a binary ufunc, against NumPy's own ufuncs."""

import numpy as np

from gufunc import vectorize
from tests.calls.kernels import Case, data, fetched, placed
from tests.support import TARGET, cpu_only


def plus(a, b):
    return a + b


def minus(a, b):
    return a - b


class Calls(Case):
    add = vectorize(target=TARGET)(plus)

    def test_inferred_results_have_numbas_types(self):
        self.same(self.add(data(4, 1, dtype="i1"), data(3, dtype="i1")), data(4, 1, dtype="i8") + data(3, dtype="i8"))
        self.same(self.add(data(3, dtype="f4"), data(3, dtype="f4")), 2 * data(3, dtype="f4"))
        self.same(self.add(1.5, 2), np.float64(3.5))

    def test_out_does_not_change_the_type_of_a_returned_result(self):
        with self.assertRaisesRegex(TypeError, "cannot cast output 0 from float64 to int64"):
            self.add(data(3), data(3), out=np.zeros(3, "i8"))

    def test_in_place(self):
        x = placed(data(6))
        self.add(x[:-1], x[1:], out=x[1:])
        self.same(fetched(x[1:]), data(6)[:-1] + data(6)[1:])

    def test_where_never_runs_the_function_on_other_elements(self):
        @vectorize(["f8(f8, f8)"], target=TARGET)
        def divide(a, b):
            if b == 0:
                raise ZeroDivisionError
            return a / b

        b = np.array([[2.0, 0.0, 4.0]] * 2)
        for place in (np.array, placed):
            out = place(np.full((2, 3), -1.0))
            self.assertIs(divide(8, place(b), out=out, where=place(b[0] != 0)), out)
            self.same(fetched(out), np.array([[4.0, -1.0, 2.0]] * 2))
        self.same(divide(8, b[0], where=[True, False, False]), np.array([4.0, 0.0, 0.0]))

    @cpu_only
    def test_parameter_with_a_default_is_an_input_only_if_a_signature_lists_it(self):
        def times(value, factor=2.0):
            return value * factor

        self.assertEqual(vectorize(target="python")(times)(4.0), 8)
        self.assertEqual(vectorize("f8(f8, f8)")(times)(4.0, 3.0), 12)

    @cpu_only
    def test_bare_decorator(self):
        self.same(vectorize(minus)([3.0], [1.0]), np.array([2.0]))


class Methods(Case):
    """Compiled, on the target under test."""

    add = vectorize(["f8(f8, f8)"], identity=0, target=TARGET)(plus)
    subtract = vectorize(target=TARGET)(minus)

    def test_reduce(self):
        x = data(5, 300)
        self.same(fetched(self.add.reduce(placed(x), -1)), x.sum(-1))
        self.same(self.subtract.reduce(x.astype("i1")), np.subtract.reduce(x.astype("i8")))
        self.same(self.add.reduce(x, 1, where=x > 4, initial=7), x.sum(1, where=x > 4, initial=7))

    def test_reduce_rounds_to_the_declared_type_at_each_step(self):
        @vectorize(["i8(i8, i8)"], target=TARGET)
        def blend(a, b):
            return a * 1.5 + b

        self.same(blend.reduce([1, 0, 0, 0, 0]), np.int64(1))

    def test_accumulate(self):
        self.same(fetched(self.subtract.accumulate(placed(data(9, 4)))), np.subtract.accumulate(data(9, 4)))

    def test_reduceat(self):
        x, indices = data(3, 9), [0, 4, 1, 1, 5]
        self.same(fetched(self.add.reduceat(placed(x), indices, 1)), np.add.reduceat(x, indices, 1))

    def test_outer(self):
        self.same(fetched(self.subtract.outer(placed(data(2, 3)), data(4))), np.subtract.outer(data(2, 3), data(4)))

    def test_at_counts_repeated_indices(self):
        got, want = placed(data(5)), data(5)
        self.subtract.at(got, placed([0, 3, 0, -1]), data(4))
        np.subtract.at(want, [0, 3, 0, -1], data(4))
        self.same(fetched(got), want)

    def test_dates(self):
        x = data(6, dtype="i8").astype("m8[s]")
        self.same(self.subtract.accumulate(x), np.subtract.accumulate(x))


@cpu_only
class Rules(Case):
    """Run as Python, since how the operands are arranged does not depend on the target."""

    add = vectorize(["i8(i8, i8)", "f4(f4, f4)", "f8(f8, f8)"], identity=0, target="python")(plus)
    subtract = vectorize(["i8(i8, i8)", "f8(f8, f8)"], target="python")(minus)

    def test_reduce(self):
        x = data(2, 3, 4, dtype="i4")
        for keywords in [
            {},
            {"axis": None},
            {"axis": (2, 0), "keepdims": True},
            {"axis": ()},
            {"axis": -1, "dtype": "f4"},
            {"axis": 1, "initial": 5},
            {"axis": (0, 2), "where": np.array([True, False, True, True])},
        ]:
            with self.subTest(keywords):
                want = np.add.reduce(x, **keywords)
                self.same(self.add.reduce(x, **keywords), want)
                out = np.zeros(want.shape, want.dtype)
                self.assertIs(self.add.reduce(x, out=out, **keywords), out)
                self.same(out, want)
        self.same(self.add.reduce(np.zeros((0, 2))), np.zeros(2))
        self.same(self.add.reduce(3.0), np.float64(3))

    def test_accumulate_and_reduceat_on_each_axis(self):
        x = data(4, 5, 4)
        for axis in (0, 1, -1):
            self.same(self.subtract.accumulate(x, axis), np.subtract.accumulate(x, axis))
            self.same(self.subtract.reduceat(x, [2, 0, 3], axis), np.subtract.reduceat(x, [2, 0, 3], axis))
        self.same(self.subtract.accumulate([]), np.zeros(0))
        self.same(self.subtract.reduceat(x, []), np.zeros((0, 5, 4)))

    def test_at_with_any_index(self):
        for index in ([0, 0, 2], (slice(None), [1, 1]), ([0, 2], [1, 1]), data(3, 4) > 4, 1, (1, 2), ...):
            for dtype, other in (("f8", 2), ("i2", 1.5), (">f8", 1)):
                with self.subTest(index=index, dtype=dtype):
                    got, want = data(3, 8, dtype=dtype), data(3, 8, dtype=dtype)
                    self.subtract.at(got[:, ::2], index, other)
                    np.subtract.at(want[:, ::2], index, other)
                    self.same(got, want)

    def test_at_with_one_argument_or_with_its_own_values(self):
        x = np.ones(3)
        vectorize(target="python")(lambda value: 2 * value).at(x, [0, 0, 1])
        self.add.at(x, [1, 2, 0], x)
        self.same(x, np.array([5.0, 6.0, 3.0]))

    def test_each_mistake_is_named(self):
        x, negate = data(2, 3), vectorize(target="python")(lambda value: -value)
        below = vectorize(["b1(f8, f8)"], target="python")(lambda a, b: a < b)
        for error, reason, call in [
            (ValueError, "takes one axis.*identity=", lambda: self.subtract.reduce(x, None)),
            (ValueError, "over no elements needs initial=", lambda: self.subtract.reduce(x[:0])),
            (ValueError, "with where= needs initial=", lambda: self.subtract.reduce(x, where=x > 1)),
            (ValueError, r"out has shape \(2,\)", lambda: self.add.reduce(x, out=np.zeros(2))),
            (ValueError, "needs a function of 2 arguments", lambda: negate.reduce(x)),
            (ValueError, "takes one axis", lambda: self.add.accumulate(x, None)),
            (np.exceptions.AxisError, "out of bounds", lambda: self.add.reduce(x, 2)),
            (IndexError, "index 2 is out of bounds", lambda: self.add.reduceat(x, [0, 2])),
            (IndexError, "out of bounds", lambda: self.add.at(x, [0, 2], 1)),
            (TypeError, "must be an array", lambda: self.add.at([1.0], [0], 1)),
            (TypeError, "cannot fold float64", lambda: below.reduce(x)),
            (TypeError, "where= must be boolean", lambda: self.add(x, x, where=x)),
            (TypeError, "keepdims", lambda: self.add(x, x, keepdims=True)),
            (TypeError, "cannot keep a mask", lambda: self.add.reduce(np.ma.masked_less(x, 5))),
        ]:
            with self.subTest(reason), self.assertRaisesRegex(error, reason):
                call()
        self.same(x, data(2, 3))
