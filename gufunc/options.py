"""The options that a ufunc is built with."""

from __future__ import annotations

from dataclasses import dataclass

TARGETS = ("auto", "cuda", "cpu", "parallel", "python")


@dataclass(frozen=True)
class Options:
    target: str = "auto"
    cache: bool = True
    strict: bool = False
    fastmath: bool | frozenset[str] = False  # as in Numba: all of LLVM's fast-math flags, or those named
    weak_scalars: bool = False
    boundscheck: bool = False
    forceobj: bool = False

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise ValueError(f"unknown target {self.target!r}; use one of {', '.join(map(repr, TARGETS))}")
        if self.forceobj and self.target == "cuda":
            raise ValueError("forceobj=True runs as Python on the host; drop it, or drop target='cuda'")
