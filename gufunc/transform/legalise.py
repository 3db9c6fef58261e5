"""The last passes, after which a program can be printed as it stands."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from gufunc.ir.nodes import Body, Program
from gufunc.ir.passes import Dialect, compiler_pass
from gufunc.transform.flatten import flatten
from gufunc.transform.if_convert import if_convert
from gufunc.transform.unnest import unnest


def legalise(program: Program, cuda: bool) -> Program:
    for rewrite in if_convert, unnest, flatten:
        program = compiler_pass(Dialect.CUDA if cuda else Dialect.CPU)(_on_each_launch(rewrite))(program)
    return program


def _on_each_launch(rewrite: Callable[[Body], Body]) -> Callable[[Program], Program]:
    @functools.wraps(rewrite)  # a pass goes by its function's name
    def run(program: Program) -> Program:
        return replace(program, launches=tuple(replace(each, body=rewrite(each.body)) for each in program.launches))

    return run
