"""The words of printed code, and identifiers for the IR's names that clash with none of them."""

from __future__ import annotations

import keyword
import re

import numpy as np

from gufunc.ir import ops
from gufunc.ir.nodes import BOOL

NUMBERS = tuple(
    map(np.dtype, "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split())
)
HALVES = ("float16", "bfloat16")


def type_name(dtype: np.dtype) -> str:
    return "boolean" if dtype == BOOL else dtype.name


def zero_name(dtype: np.dtype, negative: bool) -> str:
    return f"{dtype.name}_{'minus_' * negative}zero"


ZEROS = {zero_name(d, negative): (d, negative) for d in NUMBERS if d.kind == "f" for negative in (False, True)}
RESERVED = frozenset(
    [
        *keyword.kwlist,
        *ops.ALL,
        *(f"atomic_{name}" for name in ops.ATOMIC),
        *ZEROS,
        *(prefix + type_name(dtype) for dtype in NUMBERS for prefix in ("", "as_", "private_", "shared_")),
        *(prefix + name for name in HALVES for prefix in ("to_", "from_")),
        *"copy copy_in copy_out copy_private sync_block sync_warp unroll next_task fail show address run_row".split(),
        *"copy_transposed in_vectors".split(),
        *"nan inf cmath range len slice".split(),  # Numba refuses a function that rebinds the last three
    ]
)


class Identifiers:
    """Gives each name one identifier, and no two names the same."""

    def __init__(self, taken: frozenset[str] = frozenset()) -> None:
        self._identifiers: dict[str, str] = {}
        self._taken = set(RESERVED | taken)

    def __getitem__(self, name: str) -> str:
        if name not in self._identifiers:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            identifier, number = stem, 1
            while identifier in self._taken:
                number += 1
                identifier = f"{stem}_{number}"
            self._taken.add(identifier)
            self._identifiers[name] = identifier
        return self._identifiers[name]
