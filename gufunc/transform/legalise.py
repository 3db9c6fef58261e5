"""The last passes, after which a program can be printed as it stands."""

from __future__ import annotations

from dataclasses import replace

from gufunc.ir.nodes import Program
from gufunc.transform.flatten import flatten
from gufunc.transform.if_convert import if_convert
from gufunc.transform.unnest import unnest


def legalise(program: Program) -> Program:
    for rewrite in if_convert, unnest, flatten:
        program = replace(program, launches=tuple(replace(each, body=rewrite(each.body)) for each in program.launches))
    return program
