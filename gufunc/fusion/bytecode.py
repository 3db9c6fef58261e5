"""What a function's bytecode mentions, which is all that is known of it before it runs."""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType
from typing import NamedTuple

# Code with one of these names may read attributes that it does not name.
REFLECTION = frozenset({"getattr", "attrgetter", "methodcaller", "vars", "__dict__", "globals", "eval", "exec"})
# Code with one of these may treat a lazy array otherwise than the array that it stands for.
TYPE_TESTS = frozenset("isinstance hasattr isscalar is_tensor ndarray suppress except match type()".split())
# Code with one of these may draw from a generator that lies inside a library.
DRAWS = frozenset(
    "random default_rng rvs urandom rand randn randint randperm rand_like randn_like randint_like "
    "normal bernoulli multinomial poisson dropout normal_ uniform_ bernoulli_ exponential_ random_".split()
)


class Mentions(NamedTuple):
    names: frozenset[str]  # with "except" and "match" for those statements, and "type()" for that built-in function
    globals: frozenset[str]
    imports: frozenset[str]
    stores: frozenset[str]  # the attributes, globals and cells that it assigns


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> Mentions:
    """With the functions and comprehensions inside it."""
    instructions = list(dis.get_instructions(code))

    def operands(*opnames: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname in opnames)

    opnames, loaded = [each.opname for each in instructions], operands("LOAD_GLOBAL", "LOAD_NAME")
    catches_all = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(opnames)
    constructs = {
        "except": "CHECK_EXC_MATCH" in opnames or catches_all,
        "match": "MATCH_CLASS" in opnames,
        "type()": "type" in loaded,
    }
    own = Mentions(
        frozenset((*code.co_names, *filter(constructs.get, constructs))),
        loaded | operands("STORE_GLOBAL"),
        operands("IMPORT_NAME", "IMPORT_FROM"),
        operands("STORE_ATTR", "STORE_GLOBAL") | operands("STORE_DEREF").intersection(code.co_freevars),
    )
    inner = [mentions(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return Mentions(*(frozenset().union(*sets) for sets in zip(own, *inner)))
