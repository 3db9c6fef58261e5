"""The nodes of the IR: pure typed expressions, structured statements, buffers, kernels and programs.

Names are arbitrary text, and the printer turns them into identifiers. Within a kernel one name means one variable or
buffer. The front end's names hold no dot, which leaves dotted names free for the later stages.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

BOOL = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int
    text: str
    function: str | None = None  # the library function that the line calls, such as "np.sort", if the code is its own


@dataclass(frozen=True, eq=False)
class Const:
    """A Python bool, int, float or complex that `dtype` holds exactly."""

    value: Any
    dtype: np.dtype

    def __eq__(self, other: object) -> bool:
        # By text, so that NaN equals itself and 0.0 differs from -0.0.
        return isinstance(other, Const) and (repr(self.value), self.dtype) == (repr(other.value), other.dtype)

    def __hash__(self) -> int:
        return hash((repr(self.value), self.dtype))


@dataclass(frozen=True)
class Var:
    """A mutable scalar. It may be read before it is assigned, and then holds zero."""

    name: str
    dtype: np.dtype


@dataclass(frozen=True)
class Load:
    """One element. There is an int64 index for each dimension, and a negative one does not wrap: see `wrap`."""

    buffer: str
    index: tuple[Expr, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class Op:
    """An operation that `gufunc.ir.ops` lists."""

    name: str
    args: tuple[Expr, ...]
    dtype: np.dtype


Expr = Const | Var | Load | Op


@dataclass(frozen=True)
class Statement:
    line: Line | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Assign(Statement):
    """`value` has the dtype of `var`."""

    var: Var
    value: Expr


@dataclass(frozen=True)
class Store(Statement):
    """`value` has the dtype of the buffer."""

    buffer: str
    index: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True)
class Atomic(Store):
    """Stores `operation(element, value)` in one indivisible step, so that many threads may update one integer."""

    operation: str  # one of `ops.ATOMIC`


@dataclass(frozen=True)
class If(Statement):
    test: Expr
    then: Body
    orelse: Body = ()


@dataclass(frozen=True)
class Bins:
    """Makes a fold one of `count` like folds, of which each iteration picks some by index.

    The loop's body keeps the k-th state variable in `buffers[k]`. Between loops, bin `counter` has it in `storage[k]`,
    or starts from that value if it is a constant. Where `atomic` is set, the body touches them only by that `Atomic`.
    """

    buffers: tuple[str, ...]
    count: Expr
    counter: Var
    storage: tuple[Load | Const, ...]
    atomic: str | None = None
    word: np.dtype = INDEX  # of those atomics: 32 or 64 bits that hold what the whole loop leaves in a bin
    atomic_storage: bool = False  # the same atomic may update the storage, so any number of teams can at once


@dataclass(frozen=True)
class Fold:
    """State that pieces of a loop may each compute for themselves.

    The first piece starts from the incoming `state` and the others from `seed`. `combine` merges another piece's
    state, given in `other`, into `state`. In a `scan`, `other` must come from the piece that follows, and each
    iteration must start from the state that all those before it leave.
    """

    state: tuple[Var, ...]
    seed: tuple[Expr, ...]
    other: tuple[Var, ...]
    combine: Body
    scan: bool = False
    level: int = 0  # a scan may read the running values of those on lower levels
    bins: Bins | None = None
    idempotent: bool = False  # two pieces may both run an iteration
    stops: bool = False  # once an iteration changes the state, no later one matters to anything
    inexact: bool = False  # regrouping moves its rounding errors
    gains: tuple[Var, ...] = ()  # the part of the state that only tells `combine` how to scale an earlier piece's
    limit: Body = ()  # runs on the state of a piece of several iterations, before that is merged into another


@dataclass(frozen=True)
class For(Statement):
    """`counter` runs from `start` while it is below `stop`.

    The counter is int64. The body changes neither it nor anything that `start`, `stop` or `step` reads. Until loops
    are marked for a schedule, the counter belongs to this loop alone and appears nowhere outside it. Later, copies of
    the loop may share it, and code that stands for an iteration assigns it. The front end leaves the fields from `step`
    on alone.
    """

    counter: Var
    start: Expr
    stop: Expr
    body: Body
    step: Expr = Const(1, INDEX)  # positive
    unroll: bool = False  # the bounds are constant, and the compiler must write the loop out
    folds: tuple[Fold, ...] | None = None  # set where the iterations are independent but for these
    rare: bool = False  # a fall-back that seldom does much, which estimates and `explain` pass over
    vector: bool = False  # the compiler is asked to make vectors of its iterations before it writes any out


@dataclass(frozen=True)
class While(Statement):
    """Repeats until an `Exit` or a `Break` leaves it."""

    body: Body
    rare: bool = False  # as for `For`


@dataclass(frozen=True)
class Block(Statement):
    """What an `Exit` leaves: a function, a loop (`break`) or a loop's body (`continue`). Not found in a `Program`."""

    label: str
    body: Body


@dataclass(frozen=True)
class Exit(Statement):
    """Jumps to the end of the enclosing `Block` with this label. Not found in a `Program`."""

    label: str


@dataclass(frozen=True)
class Break(Statement):
    """Leaves the innermost loop. The front end uses `Exit`."""


class Slot(NamedTuple):
    """The place of an `Effect`'s next argument in a text, with its format specification."""

    spec: str = ""


@dataclass(frozen=True)
class Raise:
    """Records an error and goes on: an `Exit` from the whole kernel follows it.

    Each of the exception's arguments is a tuple of pieces. A single piece, or the number in a single `Slot`, is passed
    as it is, and several are joined into a string. In a `Program`, the row's number precedes the effect's arguments.
    """

    exception: type[BaseException]
    arguments: tuple[tuple[Any, ...], ...]


@dataclass(frozen=True)
class Print:
    """Writes these pieces, which include the spaces and the newline, to standard output."""

    pieces: tuple[str | Slot, ...]


@dataclass(frozen=True)
class Call:
    """Runs the user's own function on one row of every operand.

    In a `Kernel` the effect has no arguments. In a `Program` it has, for each operand in turn, the row's offset, then
    `ranks[k]` sizes, then as many strides. Offsets and strides count elements.
    """

    operands: tuple[str, ...]
    ranks: tuple[int, ...]
    written: tuple[str, ...]


@dataclass(frozen=True)
class Effect(Statement):
    action: Raise | Print | Call
    args: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Copy(Statement):
    """Moves `width` adjacent elements between buffers of one dtype, in one access of at most 16 bytes.

    Each side that is not private is aligned to the size of the access.
    """

    target: str
    to: tuple[Expr, ...]
    source: str
    at: tuple[Expr, ...]
    width: int


@dataclass(frozen=True)
class Transpose(Copy):
    """For the CPU: moves `width` lines of `width` adjacent elements, each to a column. Nothing need be aligned.

    A pitch is the distance in memory from one line to the next, in elements and of any sign.
    """

    to_pitch: Expr
    at_pitch: Expr


@dataclass(frozen=True)
class Barrier(Statement):
    """Waits for the warp's lanes whose bits are in `mask`, an int64, or for the whole block if there is none."""

    mask: Expr | None = None


@dataclass(frozen=True)
class Sort(Statement):
    """Puts the first `count` of `keys` in ascending order. Not found in a `Program`: a schedule expands it.

    `keys` is a scratch vector of uint32 or uint64. If there is an `order`, an int64 scratch vector, that gets the
    positions of the keys in their stable order instead, and what `keys` then holds is unspecified.
    """

    keys: str
    count: Expr
    order: str | None = None


@dataclass(frozen=True)
class Select(Statement):
    """Finds two neighbours in the order of the first `count` of `keys`, which are as for `Sort`.

    Unless `count` is 0, `rank` is below it. `picked[0]` gets the key of that rank, and `picked[1]` that of the next
    rank, or the last key again. What `keys` then holds is unspecified.
    """

    keys: str
    count: Expr
    rank: Expr
    picked: str


Ordering = Sort | Select
Stmt = Assign | Store | If | For | While | Block | Exit | Break | Effect | Copy | Barrier | Sort | Select
Body = tuple[Stmt, ...]


class Space(enum.Enum):
    OPERAND = enum.auto()  # an argument of the call
    CONSTANT = enum.auto()  # an array that the kernel captured
    SCRATCH = enum.auto()  # a row's temporary, until a schedule gives it one of the places below
    PRIVATE = enum.auto()  # one for each thread, of constant size
    SHARED = enum.auto()  # one for each block, of constant size, aligned to 16 bytes
    WORKSPACE = enum.auto()  # one for each call, uninitialised, aligned to 16 bytes


@dataclass(frozen=True)
class Buffer:
    """An array. No two buffers overlap if either is written.

    An operand's shape is its core shape, so a `()` operand takes an empty index. A scratch buffer's shape is its
    capacity: an expression of constants, `size` variables, and loads of `()` inputs that the kernel never writes.
    In a `Program` every buffer is flat: an index is one offset from its first element, negative under negative strides.
    """

    name: str
    dtype: np.dtype
    shape: tuple[Expr, ...]
    space: Space
    data: bytes = field(default=b"", repr=False)  # a constant's elements, in C order


@dataclass(frozen=True, eq=False)
class Kernel:
    """What happens to one row. The operands come first in `buffers`, in the order of the call."""

    name: str
    buffers: tuple[Buffer, ...]
    body: Body


WIDTH = Var("launch.width", INDEX)  # the parameter that tells the repeats of a launch apart


@dataclass(frozen=True)
class Launch:
    """`body` runs in `threads` threads of each of `blocks` blocks, an expression of the program's parameters.

    On the CPU a block is a task, `threads` is 1, and tasks may run in any order.
    """

    body: Body
    blocks: Expr
    threads: int
    resident: int = 1  # blocks that must fit on a multiprocessor at once, which limits the registers
    doubling: Expr | None = (
        None  # on CUDA, it is made for each `WIDTH` of 1, 2, 4... below this, which the host computes
    )


def widths(doubling: int | None) -> list[int]:
    """The values of `WIDTH` with which a launch is made."""
    return [1] if doubling is None else [1 << level for level in range(max(doubling - 1, 0).bit_length())]


@dataclass(frozen=True)
class Program:
    """A whole call. The host supplies `parameters`; a by-value operand is the parameter that has its name."""

    name: str
    buffers: tuple[Buffer, ...]
    parameters: tuple[Var, ...]
    launches: tuple[Launch, ...]


def size(dimension: str) -> Var:
    """The length of a core dimension of the layout."""
    return Var(f"{dimension}.size", INDEX)
