"""Run one kernel under numba.njit and under each schedule, and compare the bits."""

import functools
import random
import re
import zlib

import numba
import numpy as np

from gufunc.schedule import SERIAL
from gufunc.schedule.schedule import Kind
from tests.differential.data import Placed, to_host
from tests.support import EMULATED, TARGET, build

# For `Call.expect`: the schedules that maps and folds have, and those of scans and of group-by.
SPREAD = {"cpu": "vectors pieces", "cuda": "lanes chunks across"}
SCANNED = {"cpu": "together", "cuda": "lanes chunks across"}
STREAMED = SCANNED | {"cpu": "together lockstep scans"}  # a scan whose elements follow from its counter alone
BINNED = {"cpu": "serial", "cuda": "lanes chunks"}
GENERAL_SHARE = 1 / 3


def core_dimensions(layout):
    """The dimension names of each input, and of each output."""
    return [[re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", side)] for side in layout.split("->")]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same_bits(got, expected, what):
    """Zeros must agree in sign. Any NaN matches any other."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        raise AssertionError(f"{what}: {got.dtype}{got.shape}, expected {expected.dtype}{expected.shape}")
    same = got == expected
    if got.dtype.kind == "f":
        same = same & (np.signbit(got) == np.signbit(expected)) | np.isnan(got) & np.isnan(expected)
    if not same.all():
        places = [tuple(place) for place in np.argwhere(~same)[:4].tolist()]
        examples = "; ".join(f"at {place} {got[place]}, expected {expected[place]}" for place in places)
        raise AssertionError(f"{what}: {np.sum(~same)} of {same.size} differ: {examples}")


def _raised_by(run):
    """The class and the arguments of an error that kernels raise on purpose."""
    try:
        run()
    except (AssertionError, KeyError, ValueError) as error:
        return type(error), error.args
    return None


@functools.lru_cache(maxsize=64)
def _compiled(kernel, types):
    """Unoptimised, because Numba lets LLVM assume that signed integers never overflow."""
    oracle = numba.njit(types, error_model="numpy", boundscheck=True, _dbg_optnone=True)(kernel)
    return oracle, ", ".join(map(_spelling, types))


def _spelling(kind):
    return f"{kind.dtype}[{', '.join(':' * kind.ndim)}]" if isinstance(kind, numba.types.Array) else str(kind)


class Call:
    """A kernel with its inputs. `out` names the outputs' dtypes, such as "f4 i8", and `same` compares two results."""

    def __init__(self, kernel, layout, inputs, out, order="C", same=assert_same_bits, **options):
        self.inputs, self.order, self.same = inputs, order, same
        self.cores, output_cores = core_dimensions(layout)
        sizes, loop_shapes = {}, []
        for array, core in zip(inputs, self.cores, strict=True):
            split = array.ndim - len(core)
            sizes.update(zip(core, array.shape[split:]))
            loop_shapes.append(array.shape[:split])
        self.loop_shape = np.broadcast_shapes(*loop_shapes)
        self.zeros = [
            np.zeros((*self.loop_shape, *(int(sizes.get(name, name)) for name in core)), dtype)
            for core, dtype in zip(output_cores, out.split(), strict=True)
        ]
        ranks = [len(core) for core in self.cores] + [max(1, len(core)) for core in output_cores]
        scalars = [numba.from_dtype(array.dtype) for array in (*inputs, *self.zeros)]
        types = tuple(numba.types.Array(kind, rank, "C") if rank else kind for kind, rank in zip(scalars, ranks))
        self.oracle, signature = _compiled(kernel, types)
        self.ufunc = build(kernel, f"void({signature})", layout, **options)

    def used_outputs(self):
        """Outputs that hold something already: a kernel must see it, and keep what it does not overwrite."""
        return [(np.arange(zeros.size) % 3 - 1).reshape(zeros.shape).astype(zeros.dtype) for zeros in self.zeros]

    def by_njit(self, outputs):
        outputs = [array.copy() for array in outputs]
        inputs = [
            np.broadcast_to(array, self.loop_shape + array.shape[array.ndim - len(core) :])
            for array, core in zip(self.inputs, self.cores)
        ]
        for row in np.ndindex(self.loop_shape):
            self.oracle(*(array[row].copy() for array in inputs), *(np.atleast_1d(o[*row, ...]) for o in outputs))
        return outputs

    def _placed_inputs(self):
        return [Placed(array, self.order).array if array.ndim else array for array in self.inputs]

    def schedules(self):
        out = tuple(Placed(array, self.order).array for array in self.zeros)
        return self.ufunc._schedules(*self._placed_inputs(), out=out)

    def into(self, outputs, **keywords):
        placed = [Placed(array, self.order) for array in outputs]
        self.ufunc(*self._placed_inputs(), out=tuple(output.array for output in placed), **keywords)
        return [output.read() for output in placed]

    def allocating(self, **keywords):
        return [to_host(array) for array in as_tuple(self.ufunc(*self._placed_inputs(), **keywords))]

    def check(self, **keywords):
        """One way to run the call gives the bits that numba.njit gives."""
        used = self.used_outputs()
        try:
            if error := _raised_by(lambda: self.by_njit(used)):
                if (got := _raised_by(lambda: self.into(used, **keywords))) != error:
                    raise AssertionError(f"the errors differ: {got}, expected {error}")
                return
            results = {"out=": (self.into(used, **keywords), self.by_njit(used))}
            if self.order == "C":  # the same compiled code serves outputs that the library allocates
                results["allocated"] = self.allocating(**keywords), self.by_njit(self.zeros)
            for how, (got, expected) in results.items():
                for number, pair in enumerate(zip(got, expected, strict=True)):
                    self.same(*pair, f"output {number} ({how})")
        except Exception as error:
            shapes = ", ".join(f"{array.dtype}{array.shape}" for array in self.inputs)
            chosen = ", ".join(f"{name} {value}" for name, value in keywords.items())
            error.add_note(f"under {chosen or 'the default schedule'}, in order {self.order}, on {shapes}")
            raise

    def check_schedules(self, both_orders=False, most=None):
        """The serial schedule goes first: if it is wrong, no other is to blame.

        With `most`, only the default and some others run. They are picked by the inputs, and spread loops if any do.
        A named schedule gets a specialised program. A call that names none gets a general one, which some inputs try.
        """
        schedules, luck = self.schedules(), random.Random(zlib.crc32(self.inputs[0].tobytes()))
        chosen = [SERIAL, *(schedule for schedule in schedules if schedule != SERIAL)]
        if most:
            default, *others = schedules
            luck.shuffle(others)
            others.sort(key=lambda schedule: schedule.kind in (Kind.SERIAL, Kind.STAGED))
            schedules = chosen = [default, *others][:most]
        if luck.random() < GENERAL_SHARE:
            chosen = [*chosen, None]
        for schedule in chosen:
            self.check(schedule=schedule)
            if both_orders and EMULATED and TARGET == "cuda":
                import softgpu

                with softgpu.other_order():
                    self.check(schedule=schedule)
        return schedules

    def expect(self, verdicts, schedules=None, default=None):
        """A serial loop gives the right bits too, so a test says what must have run.

        `verdicts` has a word for each loop, in the order of `explain`, such as "fold map". `schedules` names for each
        target the kinds that must apply, among others, and `default` the one that a call gets.
        """
        out = tuple(Placed(array, self.order).array for array in self.zeros)
        explained = self.ufunc.explain(*self._placed_inputs(), out=out)
        found = " ".join(re.findall(r"^line .*?: (map|fold|search|scan|group-by|serial)\b", explained, re.M))
        if found != verdicts:
            raise AssertionError(f"the verdicts are {found!r}, expected {verdicts!r}\n{explained[:2000]}")
        kinds = [schedule.kind.name.lower() for schedule in self.schedules()] if schedules or default else []
        if schedules and (lost := [kind for kind in schedules[TARGET].split() if kind not in kinds]):
            raise AssertionError(f"the schedules {lost} do not apply, only {kinds}")
        if default and kinds[0] != default[TARGET]:
            raise AssertionError(f"the default schedule is {kinds[0]!r}, expected {default[TARGET]!r}")


def agree(kernel, layout, *inputs, out, order="C", verdicts=None, schedules=None, default=None, **options):
    """Every schedule gives the bits that numba.njit gives, and the call is as `Call.expect` asks. Returns them."""
    call = Call(kernel, layout, inputs, out, order, **options)
    checked = call.check_schedules()
    if verdicts is not None:
        call.expect(verdicts, schedules, default)
    return checked
