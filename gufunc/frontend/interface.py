"""What the front end is told about the operands of one overload."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Parameter:
    dtype: np.dtype | None  # in native byte order; None for an output whose type the kernel decides
    dimensions: tuple[str | int, ...]  # core dimensions, by name or literal size; a computed size is named by its text
    scalar: bool = False  # a `()` input that arrives as a value, and not as an array of one
    weak: bool = False  # a Python scalar in a call without signatures


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    weak_scalars: bool = False
    boundscheck: bool = False
    seeded: bool = False  # a key and the row's number follow the outputs, and seed the functions of `np.random`
    differentiable: bool = False  # the library takes the ways that derivatives can follow
