"""Lets a kernel work in place on outputs that are stored in a wider type than its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gufunc.ir import ops, walk
from gufunc.ir.nodes import Body, Expr, Kernel, Load, Stmt, Store
from gufunc.ir.passes import Dialect, compiler_pass


@compiler_pass(Dialect.COMPOSED)
def widened(kernel: Kernel, stored: Mapping[int, np.dtype]) -> Kernel:
    """`stored` gives the dtype of operands, by position. Each holds every value of the dtype that it replaces."""
    dtypes = {kernel.buffers[position].name: dtype for position, dtype in stored.items()}

    def load(value: Expr) -> Expr:
        if isinstance(value, Load) and value.buffer in dtypes:
            return ops.cast(replace(value, dtype=dtypes[value.buffer]), value.dtype)
        return value

    def store(statement: Stmt) -> Body:
        if isinstance(statement, Store) and statement.buffer in dtypes:
            return (replace(statement, value=ops.cast(statement.value, dtypes[statement.buffer])),)
        return (statement,)

    buffers = tuple(replace(buffer, dtype=dtypes.get(buffer.name, buffer.dtype)) for buffer in kernel.buffers)
    return replace(
        kernel, buffers=buffers, body=walk.rewrite_statements(walk.rewrite_expressions(kernel.body, load), store)
    )
