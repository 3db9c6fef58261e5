"""A schedule: the small frozen value that names a recipe."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Kind(enum.Enum):
    SERIAL = "one row after another in each thread, as the source has it"
    STAGED = "a thread for each row, with the warp's rows staged in shared memory"
    LANES = "{lanes} lanes for each row"
    RESIDENT = "{lanes} lanes for each row, with its matrices in shared memory"
    CHUNKS = "each long loop cut into chunks, with {lanes} lanes for each chunk"
    BANDS = "each outer map cut into bands, with {lanes} lanes for the inner loops of each band"
    ACROSS = "lanes across adjacent rows, with each long loop cut into chunks"
    TILES = "tiles of {height} by {width} in shared memory, {side} by {side} in each thread's registers"
    COLUMNS = "a thread for each column"
    COLUMN_CHUNKS = "a thread for each chunk of each column"
    TRANSPOSED = "square tiles that turn in shared memory"
    PAIRS = "a warp for each tile of pairs, with its sides staged"
    LINES = "{line_team} for each line that a loop sorts"
    VECTORS = "parallel loops in vectors"
    TOGETHER = "{lanes} rows at once through each loop"
    LOCKSTEP = "{lanes} rows at once through each serial loop, in vectors"
    SCANS = "each long loop cut into tasks, and a task's chunks of a scan in vectors"
    PIECES = "each long loop cut into tasks, and parallel loops in vectors"


@dataclass(frozen=True)
class Schedule:
    kind: Kind
    lanes: int = 1
    holds: bool = False  # rows that are used more than once stay in registers
    tile: tuple[int, int, int] = (1, 1, 1)  # height, width and side
    line_lanes: int = 1  # for each line under `LINES`, where `lanes` are for the kernel's other loops

    def __str__(self) -> str:
        height, width, side = self.tile
        line_team = f"{self.line_lanes} lanes" if self.line_lanes > 1 else "a thread"
        text = self.kind.value.format(lanes=self.lanes, line_team=line_team, height=height, width=width, side=side)
        return f"{text}, with reused rows in registers" if self.holds else text


SERIAL = Schedule(Kind.SERIAL)
TILE_SIDES = {4: 1, 8: 1, 16: 2, 32: 4}  # a thread's cells along each side of a tile that the user sizes
