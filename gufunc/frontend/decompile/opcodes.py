"""Translates instructions into operations that are the same in every version of Python.

This is the only module that knows how the versions differ. An opcode that it does not know is `Unrecoverable`.
"""

from __future__ import annotations

import dis
import sys
from types import CodeType
from typing import Any

Operation = tuple[str, Any]

COPIES_LOOP_TESTS = sys.version_info < (3, 14)  # the test of a `while` is compiled again after the body

_IGNORED = {"RESUME", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "MAKE_CELL", "COPY_FREE_VARS", "END_FOR"}
_WITH_A_NUMBER = """
    COPY SWAP BUILD_TUPLE BUILD_LIST BUILD_SLICE BUILD_STRING BUILD_MAP BUILD_CONST_KEY_MAP LIST_APPEND LIST_EXTEND
    DICT_MERGE UNPACK_SEQUENCE UNPACK_EX CALL_KW SET_FUNCTION_ATTRIBUTE CONVERT_VALUE RAISE_VARARGS
""".split()
_WITH_A_VALUE = """
    LOAD_CONST LOAD_FAST LOAD_DEREF LOAD_GLOBAL LOAD_ATTR LOAD_FAST_AND_CLEAR STORE_FAST STORE_DEREF STORE_ATTR
""".split()
_PLAIN = """
    NOP POP_TOP BINARY_SUBSCR STORE_SUBSCR BINARY_SLICE STORE_SLICE UNARY_POSITIVE UNARY_NEGATIVE UNARY_INVERT UNARY_NOT
    LIST_TO_TUPLE GET_ITER FOR_ITER JUMP RETURN_VALUE RETURN_GENERATOR YIELD_VALUE RERAISE
""".split()
_SYNONYMS = {
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_METHOD": "LOAD_ATTR",
    "POP_ITER": "POP_TOP",
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
    "INTRINSIC_UNARY_POSITIVE": "UNARY_POSITIVE",
    "INTRINSIC_LIST_TO_TUPLE": "LIST_TO_TUPLE",
    "INTRINSIC_STOPITERATION_ERROR": "NOP",  # in a generator's own handler
}


class Unrecoverable(Exception):
    """The code holds something that no syntax tree is recovered for."""


def translate(code: CodeType, instructions: list[dis.Instruction], at: int) -> list[Operation]:
    """What one instruction does. The NULL that lies beside a callee is left out."""
    instruction, previous = instructions[at], instructions[at - 1].opname
    name, number, value = instruction.opname.replace("_BORROW", ""), instruction.arg or 0, instruction.argval
    name = instruction.argrepr if name == "CALL_INTRINSIC_1" else name
    name = _SYNONYMS.get(name, name)
    if name in _IGNORED or (name == "POP_TOP" and previous == "END_FOR" and sys.version_info >= (3, 13)):
        return []
    if name in _PLAIN:
        return [(name, None)]
    if name in _WITH_A_NUMBER or name in _WITH_A_VALUE:
        return [(name, value if name in _WITH_A_VALUE else number)]
    if name.startswith("POP_JUMP_"):
        test: list[Operation] = [("LOAD_CONST", None), ("COMPARE", "is")] if name.endswith("NONE") else []
        return [*test, ("BRANCH", name.endswith(("IF_TRUE", "IF_NONE")))]
    is_tested = at + 1 < len(instructions) and instructions[at + 1].opname.startswith(("POP_JUMP_", "UNARY_NOT"))
    truth: list[Operation] = [] if is_tested else [("TO_BOOL", None)]
    match name:
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("COPY", 1), ("BRANCH", "TRUE" in name), ("POP_TOP", None)]
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            return list(zip(name.replace("FAST_", "FAST ").split(), value))
        case "RETURN_CONST":
            return [("LOAD_CONST", value), ("RETURN_VALUE", None)]
        case "LOAD_ASSERTION_ERROR" | "LOAD_COMMON_CONSTANT":
            return [("LOAD_BUILTIN", instruction.argrepr or "AssertionError")]
        case "BINARY_OP":
            return [("BINARY_SUBSCR", None) if instruction.argrepr == "[]" else (name, instruction.argrepr)]
        case "TO_BOOL":
            return truth
        case "COMPARE_OP":
            return [("COMPARE", value), *(truth if instruction.argrepr.startswith("bool") else [])]
        case "IS_OP":
            return [("COMPARE", "is not" if number else "is")]
        case "CONTAINS_OP":
            return [("COMPARE", "not in" if number else "in")]
        case "KW_NAMES":
            return [("LOAD_CONST", code.co_consts[number])]
        case "CALL":
            before = instructions[at - 2].opname if previous == "PRECALL" else previous
            # A comprehension's function gets its iterator in the place of `self`, which is not counted.
            return [("CALL_KW" if before == "KW_NAMES" else "CALL", number + (before == "GET_ITER"))]
        case "CALL_FUNCTION_EX":
            return [(name, previous != "PUSH_NULL" if instruction.arg is None else bool(number))]
        case "MAKE_FUNCTION":
            return [(name, None), *(("SET_FUNCTION_ATTRIBUTE", flag) for flag in (8, 4, 2, 1) if number & flag)]
        case "FORMAT_VALUE":
            return [("FORMAT", (number & 3, bool(number & 4)))]
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            return [("FORMAT", (0, name == "FORMAT_WITH_SPEC"))]
    raise Unrecoverable(name)
