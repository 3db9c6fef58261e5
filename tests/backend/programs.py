"""Builds and runs programs by hand, without the front end or a schedule."""

from types import SimpleNamespace

import numpy as np

from gufunc.backend.printer import print_program
from gufunc.buffers import memory
from gufunc.ir import ops
from gufunc.ir.nodes import INDEX, Buffer, For, Launch, Load, Program, Space, Store, Var
from gufunc.options import Options
from gufunc.runtime.cpu import CpuPlan
from gufunc.runtime.cuda import CudaPlan
from gufunc.transform.legalise import legalise
from tests.support import TARGET

CUDA = TARGET == "cuda"
COUNTER = Var("i", INDEX)


def buffer(name, dtype, length, space):
    return Buffer(name, np.dtype(dtype), (ops.expr(length),), space)


def load(name, index, dtype):
    return Load(name, (ops.expr(index),), np.dtype(dtype))


def store(name, index, value):
    return Store(name, (ops.expr(index),), value)


def loop(stop, *body, counter=COUNTER, **keywords):
    return For(counter, ops.expr(0), ops.expr(stop), body, **keywords)


def plan_of(launches, operands, buffers=(), values=None, options=Options(), workers=1):
    """`operands` maps names to NumPy arrays, or to scalars that go by value."""
    values = values or {}
    arrays = [buffer(k, v.dtype, v.size, Space.OPERAND) for k, v in operands.items() if isinstance(v, np.ndarray)]
    scalars = [Var(name, value.dtype) for name, value in operands.items() if isinstance(value, np.generic)]
    program = Program("test", (*arrays, *buffers), (*scalars, *(Var(name, INDEX) for name in values)), tuple(launches))
    arrangement = SimpleNamespace(program=program, values=values, overwritten=frozenset(), schedule="by hand", notes=())
    common = tuple(operands), arrangement, print_program(legalise(program, CUDA), CUDA), options, None
    return CudaPlan(*common, device=0) if CUDA else CpuPlan(*common, most_workers=workers)


def execute(plan, operands):
    arrays = [memory.upload(v) if CUDA and isinstance(v, np.ndarray) else v for v in operands.values()]
    plan(arrays)
    for host, array in zip(operands.values(), arrays):
        if host is not array:
            memory.download(array, host)


def run(body, operands, blocks=1, threads=1, **keywords):
    plan = plan_of([Launch(tuple(body), ops.expr(blocks), threads)], operands, **keywords)
    execute(plan, operands)
    return plan


def elementwise(formulas, **inputs):
    """Each formula of the inputs' loads, for every element, all in one program."""
    (length,) = {array.size for array in inputs.values()}
    loads = {name: load(name, COUNTER, array.dtype) for name, array in inputs.items()}
    values = {name: formula(SimpleNamespace(**loads)) for name, formula in formulas.items()}
    outputs = {f"out {name}": np.zeros(length, value.dtype) for name, value in values.items()}
    body = loop(Var("n", INDEX), *(store(f"out {name}", COUNTER, value) for name, value in values.items()))
    run([body], {**inputs, **outputs}, values={"n": length})
    return {name: outputs[f"out {name}"] for name in values}
