"""Patterns that nobody listed: a few random statements, in the notation of `patterns.py`.

Most lie a step away from a fold, a scan or a map. Their results are exact in any order, because integers wrap and
floats are only compared and copied.
"""

INDICES = ["i", "i", "i", "i - 1", "n - 1 - i", "-i", "i // 2", "0", "-1"]


class Grammar:
    """`pick` takes one of its arguments. A failure shrinks towards the first."""

    def __init__(self, pick):
        self.pick = pick

    def statements(self, depth=0):
        return [line for _ in range(self.pick(1, 2, 2 if depth else 3)) for line in self.statement(depth)]

    def statement(self, depth):
        kind = self.pick("set", "set", "set", "if", "if", "else", "for") if depth < 2 else "set"
        if kind == "set":
            return [self.assignment()]
        loops = ("for _q in range(3):", "for _q in range({label}):")
        lines = [self.pick(*loops) if kind == "for" else f"if {self.test()}:", *self.block(depth)]
        return [*lines, "else:", *self.block(depth)] if kind == "else" else lines

    def block(self, depth):
        return [">" + line for line in self.statements(depth + 1)]

    def place(self):
        return self.pick(*self.places).replace("@", self.pick(*INDICES))

    def value(self):
        return self.pick(*self.values) if self.pick(True, True, False) else self.place()

    def test(self):
        test = f"{self.value()} {self.pick('>', '<', '>=', '<=', '==', '!=')} {self.pick('_u', '_u', self.place())}"
        return self.pick(test, test, "{test}", f"not {test}", f"{{test}} and {test}", f"{test} or {{test}}")


class Integers(Grammar):
    places = ("_u", "_u", "_v", "ONE_i4[0]", "ROW_i8[@]", "ROW_i8[@]", "BINS_i8[{label}]", "BINS_i8[2]")
    values = ("{j}", "{j}", "i", "3", "({j} - 5)", "({j} * 1537228672809129301)")

    def assignment(self):
        place, value = self.place(), self.value()
        return self.pick(
            f"{place} = {value}",
            f"{place} {self.pick('+', '+', '-', '*', '^', '&', '|')}= {value}",
            f"{place} = {self.pick('max', 'min')}({place}, {value})",
            f"{place} = {self.value()} {self.pick('+', '-', '*', '//', '%')} {value}",
            f"{place} = {place} * {self.value()} + {value}",
            f"{place} = {value} if {self.test()} else {place}",
        )

    def pattern(self):
        return f"_u = 1; _v = w | {'; '.join(self.statements())} | ONE_i8[0] = _u ^ 1000 * _v"


class Floats(Grammar):
    places = ("_u", "_u", "_u", "_v", "ONE_f4[0]", "ROW_f4[@]", "BINS_f4[{label}]")
    values = ("{raw}", "{raw}", "{raw}", "y[i]", "-{raw}", "abs({raw})", "np.float32(1.5)")

    def assignment(self):
        place, value = self.place(), self.value()
        return self.pick(
            f"{place} = {value}",
            f"{place} = {self.pick('max', 'min')}({self.pick(f'{place}, {value}', f'{value}, {place}')})",
            f"{place} = {value} if {self.test()} else {place}",
            f"{place} = {value} if np.isnan({place}) else {place}",
            f"_at = {self.pick('i', '{j}', '_at + 1')}",
        )

    def pattern(self):
        before = f"_u = {self.pick('-np.inf', '{seed}', 'np.nan')}; _v = 1.0; _at = -1"
        return f"{before} | {'; '.join(self.statements())} | ONE_f8[0] = _u; BINS_f8[0] = _v; BINS_f8[1] = _at"
