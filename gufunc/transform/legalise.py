"""The last passes, after which a program can be printed as it stands."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from gufunc.ir.nodes import Body, Program
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.comparisons import narrow_comparisons
from gufunc.transform.flatten import flatten
from gufunc.transform.if_convert import if_convert
from gufunc.transform.reciprocal import use_reciprocals
from gufunc.transform.single_width import split_single_width
from gufunc.transform.unnest import unnest


def legalise(program: Program, cuda: bool, reciprocals: bool = False) -> Program:
    """`reciprocals` needs fused multiply-adds in hardware, and arithmetic that the compiler keeps as it is written."""
    if cuda:
        program = compiler_pass(Dialect.CUDA)(_on_each_launch(narrow_comparisons))(program)
    else:
        program = split_single_width(program)
    if reciprocals:
        divide = _on_each_launch(use_reciprocals)
        program = compiler_pass(Dialect.CUDA if cuda else Dialect.CPU)(divide)(program, cuda)
    for rewrite in if_convert, unnest, flatten:
        program = compiler_pass(Dialect.CUDA if cuda else Dialect.CPU)(_on_each_launch(rewrite))(program)
    return program


def _on_each_launch(rewrite: Callable[..., Body]) -> Callable[..., Program]:
    @functools.wraps(rewrite)  # a pass goes by its function's name
    def run(program: Program, *settings: object) -> Program:
        launches = (replace(each, body=rewrite(each.body, *settings)) for each in program.launches)
        return replace(program, launches=tuple(launches))

    return run
