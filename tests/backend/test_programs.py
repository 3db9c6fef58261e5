"""Statements, memory and hardware operations, and the code that comes out of them."""

import re
import unittest

import numpy as np
from numpy.testing import assert_array_equal

from gufunc.backend.printer import print_program
from gufunc.ir.nodes import BOOL, INDEX, Assign, Barrier, Break, Buffer, Copy, If, Launch, Program, Space, Var, While
from gufunc.ir.ops import BLOCK, THREAD, cast, const, expr, op
from tests.backend.programs import COUNTER, buffer, execute, load, loop, plan_of, run, store
from tests.support import cpu_only, cuda_only

F32 = np.dtype("f4")
FULL = expr(0xFFFFFFFF)


def copy(target, to, source, at, width):
    return Copy(target, (expr(to),), source, (expr(at),), width)


def ptx_of(plan, capability=(9, 0)):
    from gufunc.backend import cuda

    return cuda.compile_ptx(plan.listing, capability, False).decode()


class Statements(unittest.TestCase):
    def test_any_text_serves_as_a_name(self):
        names = ["a.b", "a_b", "a b", "while", "select", "thread", "test", "1", "", "ﬁ", "fi", "range", "__x", "nan"]
        variables = [Var(name, INDEX) for name in names]
        body = [Assign(var, expr(k)) for k, var in enumerate(variables)]
        out = np.zeros(len(names), INDEX)
        run(body + [store("def", k, var) for k, var in enumerate(variables)], {"def": out})
        assert_array_equal(out, np.arange(len(names)))

    def test_variables_start_at_zero_in_every_block(self):
        late, total = Var("late", F32), Var("total", INDEX)
        body = [
            If(op("eq", BLOCK, 0), (Assign(late, const(5, F32)),)),
            While((Assign(total, op("add", total, 2)), If(op("gt", total, 5), (Break(),)))),
            store("out", BLOCK, op("add", late, cast(total, F32))),
        ]
        out = np.zeros(3, F32)
        run(body, {"out": out}, blocks=3)
        assert_array_equal(out, [11, 6, 6])

    def test_a_chain_longer_than_python_can_indent(self):
        chain = ()
        for k in range(120):
            chain = (If(op("eq", BLOCK, k), (store("out", k, expr(k * k)),), chain),)
        out = np.zeros(120, INDEX)
        run(chain, {"out": out}, blocks=120)
        assert_array_equal(out, np.arange(120) ** 2)

    def test_a_guarded_load_is_not_made(self):
        far, inside = load("a", op("imul", BLOCK, 2**40), INDEX), op("eq", BLOCK, 0)
        tests = op("and", inside, op("gt", far, 0)), op("or", op("not", inside), op("lt", far, 0))
        values = op("select", inside, far, -1), *(cast(test, INDEX) for test in tests)
        out = np.zeros((2, 3), INDEX)
        body = [store("out", op("iadd", op("imul", BLOCK, 3), k), value) for k, value in enumerate(values)]
        run(body, {"a": np.array([7]), "out": out}, blocks=2)
        assert_array_equal(out, [[7, 1, 0], [-1, 0, 1]])

    def test_scalars_go_by_value(self):
        scalars = [
            np.True_,
            np.int8(-3),
            np.uint64(2**63),
            np.float16(1.5),
            np.float32(0.1),
            np.complex64(1j),
            2 + np.complex128(1j),
        ]
        operands = {f"x{k}": value for k, value in enumerate(scalars)}
        outputs = {f"y{k}": np.zeros(1, value.dtype) for k, value in enumerate(scalars)}
        run([store(f"y{k}", 0, Var(f"x{k}", value.dtype)) for k, value in enumerate(scalars)], operands | outputs)
        self.assertEqual([out[0] for out in outputs.values()], scalars)

    def test_constants_and_workspaces_join_launches(self):
        table, n = np.array([1.5, np.nan, 4], F32), Var("n", INDEX)
        buffers = [Buffer("t", F32, (expr(3),), Space.CONSTANT, table.tobytes()), buffer("w", F32, n, Space.WORKSPACE)]
        buffers.append(Buffer("flags", BOOL, (expr(2),), Space.CONSTANT, bytes([0, 1])))
        first = store("w", BLOCK, load("t", op("imod", BLOCK, 3), F32))
        flag = cast(load("flags", op("imod", BLOCK, 2), BOOL), F32)
        second = store("out", BLOCK, op("add", load("w", op("isub", 4, BLOCK), F32), flag))
        operands = {"out": np.zeros(5, F32)}
        launches = [Launch((first,), n, 1), Launch((first,), expr(0), 1), Launch((second,), n, 1)]
        execute(plan_of(launches, operands, buffers, {"n": 5}), operands)
        assert_array_equal(operands["out"], np.resize(table, 5)[::-1] + [0, 1, 0, 1, 0])

    def test_copies_between_all_spaces(self):
        operands, buffers, body = {}, [], []
        for name, width in [
            ("b1", 16),
            ("i1", 8),
            ("u1", 2),
            ("f2", 8),
            ("i2", 4),
            ("f4", 4),
            ("f8", 2),
            ("c8", 2),
            ("c16", 1),
        ]:
            operands |= {f"a{name}": np.arange(2 * width).astype(name), f"b{name}": np.zeros(2 * width, name)}
            spaces = {"p": Space.PRIVATE, "q": Space.PRIVATE, "s": Space.SHARED}
            buffers += [buffer(letter + name, name, width + 1, space) for letter, space in spaces.items()]
            route = [("a", width), ("p", 1), ("q", 0), ("s", 0), ("b", 0)]
            body += [copy(to + name, i, at + name, j, width) for (at, j), (to, i) in zip(route, route[1:])]
        run(body, operands, buffers=buffers)
        for a, b in zip(*[iter(operands.values())] * 2):
            assert_array_equal(b, np.concatenate([a[len(a) // 2 :], np.zeros(len(a) // 2, a.dtype)]))


@cuda_only
class Hardware(unittest.TestCase):
    def test_shuffles_of_every_type(self):
        lanes, operands, body = np.arange(32), {}, []
        sources = {"xor": lanes ^ 3, "up": np.where(lanes < 3, lanes, lanes - 3), "from": np.full(32, 3)}
        cases = [("xor", name) for name in "b1 i1 u2 f2 f4 i8 f8 c8 c16".split()] + [("up", "f8"), ("from", "i4")]
        for k, (mode, name) in enumerate(cases):
            operands |= {
                f"a{k}": (lanes % 5 * -(3**30)).astype("i1" if name == "f2" else "i8").astype(name),
                f"b{k}": np.zeros(32, name),
            }
            moved = Var(f"v{k}", np.dtype(name))
            body += [
                Assign(moved, op(f"shuffle_{mode}", load(f"a{k}", THREAD, name), 3, FULL)),
                store(f"b{k}", THREAD, moved),
            ]
        run(body, operands, threads=32)
        for k, (mode, _) in enumerate(cases):
            assert_array_equal(operands[f"b{k}"], operands[f"a{k}"][sources[mode]])

    def test_barriers_order_shared_and_global_memory(self):
        body = [
            store("s", THREAD, THREAD),
            Barrier(),
            store("out", THREAD, load("s", op("isub", 63, THREAD), INDEX)),
            Barrier(FULL),
            Assign(Var("v", INDEX), load("out", op("bitxor", THREAD, 1), INDEX)),
            Barrier(FULL),
            store("out", THREAD, Var("v", INDEX)),
        ]
        out = np.zeros(64, INDEX)
        run(body, {"out": out}, threads=64, buffers=[buffer("s", INDEX, 64, Space.SHARED)])
        assert_array_equal(out, 63 - (np.arange(64) ^ 1))


def long_unrolled_plan(length=256):
    """Loads quads into a private array, and stores the products of its reversed elements."""
    row, j = op("imul", op("iadd", op("imul", BLOCK, 64), THREAD), length), Var("j", INDEX)
    quad = op("imul", COUNTER, 4)
    product = op("mul", load("v", j, F32), load("v", op("isub", length - 1, j), F32))
    body = (
        loop(length // 4, copy("v", quad, "a", op("iadd", row, quad), 4), unroll=True),
        loop(
            length,
            store("out", op("iadd", row, j), op("max", op("add", product, const(1, F32)), product)),
            counter=j,
            unroll=True,
        ),
    )
    operands = {"a": np.zeros(1, F32), "out": np.zeros(1, F32)}
    return plan_of([Launch(body, expr(1), 64, resident=2)], operands, [buffer("v", F32, length, Space.PRIVATE)])


class Code(unittest.TestCase):
    @cuda_only
    def test_unrolled_loops_leave_straight_code_in_registers(self):
        ptx = ptx_of(long_unrolled_plan())
        self.assertNotRegex(ptx, r"\bbra\b|\.local|fma")
        self.assertEqual(ptx.count("ld.global.nc.v4"), 64)
        self.assertEqual(len(re.findall(r"st\.global", ptx)), 256)
        self.assertLess(len(re.findall(r"add\.s64", ptx)), 5)
        self.assertRegex(ptx, r"\.maxntid 64\b[^{]*\.minnctapersm 2")

    @cuda_only
    def test_every_capability_from_turing_on(self):
        from gufunc.backend import cuda

        half = cast(cast(load("a", 0, F32), np.dtype("f2")), F32)
        moved = Assign(Var("v", F32), op("shuffle_xor", op("exp", half), 1, FULL))
        body = (moved, Barrier(FULL), copy("a", 4, "a", 8, 4), Barrier(), store("a", 0, moved.var))
        unrolled = (loop(4, *body, unroll=True),)
        listing = plan_of([Launch(unrolled, expr(1), 32)], {"a": np.zeros(12, F32)}).listing
        for capability in [(7, 5), (8, 6), (10, 0), (12, 0)]:
            self.assertEqual(cuda.compile_listing(listing, capability, False)[:4], b"\x7fELF")

    @cpu_only
    def test_loops_and_private_arrays_become_vector_code(self):
        from gufunc.backend import cpu

        n, lane = Var("n", INDEX), Var("lane", INDEX)
        mapped = loop(n, store("out", COUNTER, op("exp", load("a", COUNTER, F32))))
        step = op("add", load("v", lane, F32), load("a", op("iadd", op("imul", COUNTER, 16), lane), F32))
        summed = (
            loop(16, store("v", lane, const(0, F32)), counter=lane, unroll=True),
            loop(n, loop(16, store("v", lane, step), counter=lane, unroll=True)),
            loop(16, store("out", lane, load("v", lane, F32)), counter=lane, unroll=True),
        )
        operands, buffers = {"a": np.zeros(1, F32), "out": np.zeros(1, F32)}, [buffer("v", F32, 16, Space.PRIVATE)]
        for body in ((mapped,), summed):
            listing = plan_of([Launch(body, expr(1), 1)], operands, buffers, {"n": 1}).listing
            text = str(cpu.optimised(listing))
            self.assertRegex(text, r"fadd <\d+ x float>")
            self.assertNotRegex(text, "alloca|expf")

    @cpu_only
    def test_printed_source(self):
        acc, x = Var("acc", F32), load("a", op("isub", COUNTER, op("iadd", BLOCK, 1)), F32)
        body = loop(Var("n.size", INDEX), Assign(acc, op("mul", op("add", acc, x), const(0.5, F32))))
        buffers = (buffer("a", F32, 1, Space.OPERAND), buffer("unused", F32, 1, Space.OPERAND))
        program = Program("decay", buffers, (Var("n.size", INDEX),), (Launch((body,), expr(1), 1),))
        want = """\
def decay(a, n_size, thread, block):
    acc = float32_zero()
    i = 0
    while i < n_size:
        acc = (acc + a[i - (block + 1)]) * float32(0.5)
        i = i + 1
"""
        self.assertEqual(print_program(program, cuda=False).source, want)
