"""Random kernels that are hard to run backwards: they overwrite what they read, in loops that may end anywhere."""

import random

from tests.differential.generator import Case

_START = """\
def kernel(x, y, grid, c, row, one, table):
    n, m = len(x), len(grid)
    u, v, t, at = c, x[0], np.zeros(n), 0
"""
_RANGES = ["n", "n", "n", "1, n", "n - 1", "n - 1, -1, -1", "0, n, 2", "min(n, 3)", "min(n, int(abs(u) * 3))"]
_FUNCTIONS = ["np.sin({})", "np.tanh({})", "0.5 * {}", "-{}", "abs({})", "np.cos({}) ** 2"]
_DEEPEST = 3


class _Writer:
    """`across` and `down` list the counters in scope that index `x` and the lines of `grid`."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self, across):
        i = self.pick(*across or ["0"])
        return self.pick(i, i, i, i, f"{i} - 1", f"n - 1 - {i}", f"{i} // 2", "0", "-1", "at")

    def place(self, across, down):
        i, r = self.index(across), self.pick(*down or ["0"])
        return self.pick("u", "u", "v", "one[0]", f"row[{i}]", f"row[{i}]", f"t[{i}]", f"y[{i}]", f"table[{r}, {i}]")

    def value(self, across, down, depth=0):
        """It grows no faster than a sum, so that differences stay accurate."""
        if depth == 2 or self.random.random() < 0.3 + 0.3 * depth:
            i, r = self.index(across), self.pick(*down or ["0"])
            return self.pick(f"x[{i}]", f"grid[{r}, {i}]", "c", *(self.place(across, down) for _ in range(3)))
        p, q = (self.value(across, down, depth + 1) for _ in range(2))
        mixed = f"0.5 * ({p} + {q})", f"np.sin({p}) * np.cos({q})", f"{self.pick('max', 'min')}({p}, {q})"
        others = f"np.sin({p}) * x[{self.index(across)}]", f"{p} if {self.test(across, down)} else {q}"
        return f"({self.pick(self.pick(*_FUNCTIONS).format(p), *mixed, *others)})"

    def test(self, across, down):
        return f"{self.value(across, down, 2)} {self.pick('<', '>')} {self.pick('0.1', '-0.4', '0.7', 'u', 'v')}"

    def block(self, across, down, depth, in_loop):
        count = self.pick(1, 2, 2, 3) + (depth == 0)
        lines = [line for _ in range(count) for line in self.statement(across, down, depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, across, down, depth, in_loop):
        kinds = ["set"] * (1 + 2 * depth) + ["if", "for", "for", "lines", "while"] * (depth < _DEEPEST)
        kind, test = self.pick(*kinds, *["leave"] * in_loop, "other"), self.test(across, down)
        place, value = self.place(across, down), self.value(across, down)
        self.loops += 1
        k, inner = f"k{self.loops}", depth + 1
        match kind:
            case "set":
                return [self.pick(*[f"{place} = {value}"] * 2, *[f"{place} += 0.2 * np.sin({value})"] * 2)]
            case "leave":
                return [f"if {test}:", "    " + self.pick("break", "break", "continue", "continue", "return")]
            case "if":
                other = ["else:", *self.block(across, down, inner, in_loop)] if self.pick(True, False) else []
                return [f"if {test}:", *self.block(across, down, inner, in_loop), *other]
            case "for":
                bounds = self.pick(*_RANGES, *across, *(f"{each}, n" for each in across))
                return [f"for {k} in range({bounds}):", *self.block([*across, k], down, inner, True)]
            case "lines":
                return [f"for {k} in range(m):", *self.block(across, [*down, k], inner, True)]
            case "while":
                head = f"while {k} < n - 1 and ({k} < 1 or {test}):"
                return [f"{k} = -1", head, f"    {k} += 1", *self.block([*across, k], down, inner, True)]
        other = self.place(across, down)
        whole = "t[:] = row[::-1]", "u = t.max()", "v = np.sin(row @ x)", "t.sort()", "t[1:] = t[:-1]", "t = np.cos(y)"
        single = f"{place}, {other} = {other}, {value}", f"{place} *= np.cos({value})", f"at = {self.index(across)} % n"
        return [self.pick(self.pick(*whole), *single, f"at = int(abs({value}) * 3) % n")]


def tangle(seed):
    writer = _Writer(seed)
    lines = [*writer.block([], [], 0, False), "    one[0] += u - v", "    row += t * y"]
    length = writer.pick(2, 5, 6, 7)
    shapes = f"5, {length}", f"5, {length}", f"5, 3, {length}", "5"
    inputs = tuple(f"np.random.default_rng({seed + k}).normal(size=({shape}))" for k, shape in enumerate(shapes))
    return Case(_START + "\n".join(lines) + "\n", "(n),(n),(m,n),()->(n),(),(m,n)", inputs, "f8 f8 f8", "C", "None")
