"""Whatever a fused function computes from the arrays that it captures follows their contents at every call."""

import collections
import contextlib
import dataclasses
import functools
import sys
import types
import unittest
import weakref
from unittest import mock

import numpy as np

import gufunc
from tests.fusion.support import assert_same, get, numbers, put
from tests.support import cpu_only, needs

WEIGHTS = np.ones((3, 3))
GAIN = 2.0
TRACES = 0

Pair = collections.namedtuple("Pair", "first second")


def halved():
    return WEIGHTS / 2


def counted(x):
    global TRACES
    TRACES += 1
    return x * halved() * GAIN


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Slotted:
    weights: np.ndarray


class Model:
    shared = WEIGHTS

    def __init__(self):
        self.weights, self.gain, self.bias, self.traces = WEIGHTS, 2.0, None, 0
        self.labels, self.myself = np.array(["unused"]), self

    @property
    def half(self):
        return self.myself.weights / 2

    def __call__(self, x):
        self.traces += 1
        return x * self.half * self.gain + (0 if self.bias is None else self.bias.T)

    fused = gufunc.fuse(__call__, target="python")

    def from_the_class(self, x):
        return x * (self.shared / 2)

    def from_a_global(self, x):
        return x * self.helper()

    def helper(self):
        return WEIGHTS.T


def fuse(function):
    return gufunc.fuse(function, target="python")


def ways_to_capture():
    w, row, module = WEIGHTS, WEIGHTS[0], types.ModuleType("settings")
    module.w = w
    nested, queue, slotted = {"layers": [Pair(1, (w,))]}, collections.deque([w]), Slotted(w)
    space, proxy, total = types.SimpleNamespace(w=w), types.MappingProxyType({"w": w}), w.sum
    cached, inner, model = functools.cache(lambda: w), fuse(lambda x: x * (w / 2)), Model()
    weak, gone = weakref.proxy(model), weakref.proxy(set())

    def by_import(x):
        from tests.fusion.test_captures import WEIGHTS

        return x * (WEIGHTS / 2)

    def forgiving(x):
        try:
            return x * np.sort(w)
        except TypeError:
            return x

    def forgiving_all(x):
        try:
            return x * np.sort(w)
        except:  # noqa: E722
            return x

    def suppressing(x):
        with contextlib.suppress(TypeError):
            return x * np.sort(w)
        return x

    return {
        "global": lambda x: x * (WEIGHTS / 2) + WEIGHTS.T + np.exp(WEIGHTS) + WEIGHTS.sum() + WEIGHTS[0],
        "closure": lambda x: x @ (w @ w) + w[0, 1] + row * 2,
        "helper": lambda x: x * halved(),
        "defaults": lambda x, a=w, *, b=w: x * (a / 2) + b.max(),
        "containers": lambda x: x * (nested["layers"][0].second[0] / 2) + sum(each * 2 for each in (w, row)),
        "attributes": lambda x: x * (module.w / 2) + space.w * 2 + slotted.weights * 2,
        "partial": functools.partial(lambda a, x, b: x * (a / 2) + b * 2, w, b=row),
        "fused helper": lambda x: inner(x) + 1,
        "object": model,
        "class attribute": model.from_the_class,
        "method that reads a global": model.from_a_global,
        "reflection": lambda x: x * (getattr(module, "w" + "") / 2) + globals()["WEIGHTS"] * 2,
        "import": by_import,
        "deque": lambda x: x * (queue[0] / 2),
        "mapping proxy": lambda x: x * (proxy["w"] / 2),
        "weak proxy": lambda x: x * (weak.weights / 2),
        "dead weak proxy": lambda x: x * (w / 2) if gone is not None else x,
        "bound method": lambda x: x * total(),
        "cache": lambda x: x * (cached() / 2),
        "computed inside": lambda x: x * (gufunc.lazy(w) / 2).compute(target="python"),
        "caught error": forgiving,
        "bare except": forgiving_all,
        "suppressed error": suppressing,
        "exact type test": lambda x: x * (w / 2 if type(w).__module__ == "numpy" else 0),
        "function that is not lazy": lambda x: x * np.sort(w) + np.cumsum(row) + np.asarray(w) * 2,
        "number": lambda x: x * float(w.sum()),
        "branch": lambda x: x + 1 if w[0, 0] > 0 else x - 1,
        "type test": lambda x: x * (w / 2 if isinstance(w, np.ndarray) else 0),
    }


class Compiled(unittest.TestCase):
    def test_work_on_a_captured_array_joins_the_kernel(self):
        weights, x = put(np.ones(5, np.float32)), numbers(3, 5)
        fused = gufunc.fuse(lambda a: a * (weights * 0.5) + weights[1])
        for value in 1, 10:
            weights.fill(value)
            assert_same(fused(put(x)), x * (get(weights) / 2) + value)
        self.assertIn("1 kernel on", fused.explain(put(x)))


@cpu_only
class WithoutCompiling(unittest.TestCase):
    x = numbers(3, 3, dtype="f8")

    def test_each_way_to_reach_an_array_reads_it_at_every_call(self):
        for name, function in ways_to_capture().items():
            fused = fuse(function)
            for sign in 1, -1, 2:
                WEIGHTS[...] = sign * np.arange(1, 10).reshape(3, 3)
                with self.subTest(name, sign=sign):
                    assert_same(fused(self.x), function(self.x))

    def test_it_is_traced_once_and_numbers_stay_those_of_the_trace(self):
        fused, model, before = fuse(counted), Model(), TRACES
        for value in 1, 3, 5:
            WEIGHTS[...] = value
            with mock.patch.object(sys.modules[__name__], "GAIN", 2.0 * value):
                assert_same(fused(self.x), self.x * value)
            assert_same(model.fused(self.x), self.x * value)
            model.gain += 1
        self.assertEqual((TRACES - before, model.traces), (1, 1))
        self.assertIs(model.weights, WEIGHTS)

    def test_another_array_in_the_same_place_is_seen(self):
        model, layers, late = Model(), [np.ones(3)], None
        functions = model, lambda x: x * sum(layers), lambda x: x + (0 if late is None else late)
        fused = list(map(fuse, functions))
        for change in range(4):
            for one, function in zip(fused, functions):
                assert_same(one(self.x), function(self.x))
            model.weights, model.bias = np.full(3, change), numbers(3, 3, seed=change)
            layers.append(np.ones(3))
            late = np.full(3, change + 1)

    def test_an_array_in_the_place_of_a_number_or_a_default_is_seen(self):
        class Layer:
            gain, bias = 1, None

            def __call__(self, x):
                return x * self.gain + self.offset + (0 if self.bias is None else self.bias)

        layer = Layer()
        layer.offset, fused = 0, fuse(layer)
        for name in "gain", "bias", "offset", "gain":
            assert_same(fused(self.x), layer(self.x))
            setattr(layer, name, np.full(3, 2.0))

    def test_an_array_that_enters_a_container_is_seen(self):
        settings, terms = {"bias": None, "gain": 1}, []

        def function(x):
            return x * settings["gain"] + sum(terms) + (0 if settings["bias"] is None else settings["bias"])

        fused = fuse(function)
        for change in {}, {"bias": np.ones(3)}, {"gain": np.full(3, 2.0)}:
            settings.update(change)
            assert_same(fused(self.x), function(self.x))
        terms.append(np.ones(3))
        assert_same(fused(self.x), function(self.x))

    def test_a_captured_lazy_array_is_followed(self):
        y = gufunc.lazy(np.zeros(3))
        fused = fuse(lambda x: x + y)
        assert_same(fused(self.x), self.x)
        y += 1
        assert_same(fused(self.x), self.x + 1)
        y = y * 3
        assert_same(fused(self.x), self.x + 3)

    def test_what_the_function_keeps_of_a_captured_array_has_its_values(self):
        w, memo, log, notes = np.ones(3), {}, [], types.SimpleNamespace()

        def function(x):
            if "half" not in memo:
                memo["half"] = w / 2
            log.append(w.sum())
            notes.latest = (w * 2, w * 3)
            return x * memo["half"]

        assert_same(fuse(function)(self.x), self.x / 2)
        self.assertEqual([type(each) for each in (memo["half"], *notes.latest)], [np.ndarray] * 3)
        self.assertEqual(log, [3])

    def test_a_trace_that_is_given_up_leaves_no_count(self):
        w, state, steps, before = np.ones(3), types.SimpleNamespace(steps=0), 0, TRACES

        def count():
            global TRACES
            nonlocal steps
            TRACES, steps, state.steps = TRACES + 1, steps + 1, state.steps + 1
            return steps * state.steps * (TRACES - before)

        fused = fuse(lambda x: x * count() * np.sort(w))
        for expected in 1, 8:
            assert_same(fused(self.x), self.x * expected)

    @needs("torch")
    def test_pytorch_draws_at_every_call(self):
        import torch

        fused = fuse(lambda x: x + torch.randn(3))
        self.assertFalse(torch.equal(fused(self.x), fused(self.x)))

    def test_an_array_that_the_function_makes_and_keeps(self):
        kept = {}
        fused = fuse(lambda x: x * (kept.setdefault("w", np.ones(3)) / 2))
        for value in 1, 4, 6:
            assert_same(fused(self.x), self.x * value / 2)
            kept["w"][:] = {1: 4}.get(value, 6)

    def test_a_write_to_a_captured_array_is_seen_by_the_function_alone(self):
        total = np.ones((3, 3))

        def function(x):
            before = total * 2
            total[0] += x[0]
            return before + total

        expected = np.full((3, 3), 3.0)
        expected[0] += self.x[0]
        assert_same(fuse(function)(self.x), expected)
        assert_same(total, np.ones((3, 3)))

    def test_an_argument_may_overlap_a_captured_array_if_neither_changes(self):
        w = np.ones(3)

        def writes_the_argument(x):
            x += 1
            return x + np.sort(w)

        def writes_the_captured(x):
            doubled = x * 2
            w[:] = np.sort(w) + 1
            return doubled

        assert_same(fuse(lambda x: x + np.sort(w))(w), w * 2)
        for function, expected in (writes_the_argument, 3.0), (writes_the_captured, 2.0):
            fused = fuse(function)
            for _ in range(2):
                w = np.ones(3)
                assert_same(fused(w.copy()), np.full(3, expected))
                with self.assertRaisesRegex(ValueError, "shares its memory"):
                    fused(w[::-1])

    @needs("torch")
    def test_a_write_to_an_argument_that_is_also_a_captured_tensor_is_refused(self):
        import torch

        w = torch.ones(3)
        fused = fuse(lambda x: x.__iadd__(1) + w)
        self.assertEqual(fused(w.clone()).tolist(), [3, 3, 3])
        with self.assertRaisesRegex(ValueError, "shares its memory"):
            fused(w)

    def test_random_numbers_are_drawn_at_every_call(self):
        generator, twin = np.random.default_rng(1), np.random.default_rng(1)
        fused = fuse(lambda x: x + generator.normal(size=3))
        for _ in range(3):
            assert_same(fused(self.x), self.x + twin.normal(size=3))

    @needs("torch")
    def test_a_tensors_methods_keep_their_own_meaning(self):
        import torch

        w, x = torch.arange(9.0).reshape(3, 3), torch.ones(3, 3)
        for function in lambda x: x + w, lambda x: x + w.transpose(0, 1) / 2:
            fused = fuse(function)
            for _ in range(2):
                w += 1
                self.assertTrue(torch.equal(fused(x), function(x)))
