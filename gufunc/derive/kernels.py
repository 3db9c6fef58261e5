"""The derivative of a kernel, as a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gufunc.derive.activity import analyse, refuse_lost
from gufunc.derive.adjoint import adjoint_code
from gufunc.derive.choices import with_choices_outside
from gufunc.derive.dead import needed
from gufunc.derive.derivation import Derivation
from gufunc.derive.primal import Primal
from gufunc.derive.tangent import tangent_code
from gufunc.ir.nodes import Kernel, Space
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.simplify import simplify


@compiler_pass(Dialect.COMPOSED)
def derive(kernel: Kernel, nin: int, derivation: Derivation, dtypes: Sequence[np.dtype | None] = ()) -> Kernel:
    """It overwrites its outputs whole. The inputs that it never reads may have other `dtypes` than the kernel's."""
    primal = Primal(kernel, nin)
    varied = [primal.inputs[k].name for k in derivation.wrt]
    useful = [primal.outputs[k].name for k in derivation.of]
    refuse_lost(primal, varied, useful)
    primal.body = with_choices_outside(primal.body, primal, analyse(primal, varied, useful))
    activity = analyse(primal, varied, useful)
    like_inputs, like_outputs = derivation.operands(primal.inputs, primal.outputs)
    first_seed = len(like_inputs) - len(useful if derivation.reverse else varied)
    unread = [replace(like, name=primal.fresh(like.name)) for like in like_inputs[nin:first_seed]]
    seeds, results = (
        [primal.declare(f"d_{like.name}", like.dtype, like.shape, Space.OPERAND) for like in group]
        for group in (like_inputs[first_seed:], like_outputs)
    )
    if derivation.reverse:
        body = adjoint_code(primal, activity, dict(zip(useful, seeds)), dict(zip(varied, results)))
    else:
        body = tangent_code(primal, activity, dict(zip(varied, seeds)), results)
    names = {buffer.name for buffer in results}
    body = needed(simplify(needed(body, names, primal.buffers), primal.facts), names, primal.buffers)
    operands = [*primal.inputs, *unread, *seeds, *results]
    operands[: len(dtypes)] = (replace(buffer, dtype=dtype or buffer.dtype) for buffer, dtype in zip(operands, dtypes))
    return primal.kernel(derivation.name, operands, body)
