"""Schedules a kernel for a described machine. Nothing is compiled, and no device is needed."""

import numpy as np

from gufunc.frontend import capture
from gufunc.frontend.interface import Interface, Parameter
from gufunc.frontend.lower import lower
from gufunc.schedule import Geometry, Machine, Placement
from gufunc.schedule.arrange import arrange

H100 = Machine(cuda=True, processors=132, threads_per_processor=2048, shared_bytes=48 * 1024)
CPU = Machine(cuda=False, processors=8)


def lowered(kernel, layout, dtypes=None):
    """`layout` is written "n n -> n", with "-" for a scalar. Operands are float32 unless `dtypes` lists them."""
    sides = [[tuple(core.strip("-")) for core in side.split()] for side in layout.split("->")]
    kinds = iter((dtypes or "f4 " * sum(map(len, sides))).split())
    inputs = tuple(Parameter(np.dtype(next(kinds)), core, scalar=not core) for core in sides[0])
    outputs = tuple(Parameter(np.dtype(next(kinds)), core) for core in sides[1])
    return lower(capture(kernel), Interface(inputs, outputs)), sides[0] + sides[1]


def geometry(cores, rows, sizes, transposed=False):
    places = []
    for core in cores:
        shape = [sizes[name] for name in core]
        strides = [int(np.prod(shape[k + 1 :])) * (rows if transposed else 1) for k in range(len(shape))]
        places.append(Placement((1 if transposed else int(np.prod(shape)),), tuple(strides), 16))
    return Geometry((rows,), tuple(sizes.items()), tuple(places))


def arranged(kernel, layout, rows=1000, dtypes=None, machine=H100, transposed=False, options=(), **sizes):
    ir, cores = lowered(kernel, layout, dtypes)
    sizes = {name: sizes.get(name, 1000) for core in cores for name in core}
    return arrange(ir, geometry(cores, rows, sizes, transposed), machine, **dict(options))
