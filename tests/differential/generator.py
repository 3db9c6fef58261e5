"""Put patterns together into a kernel with its inputs. Hypothesis makes every choice, and so can shrink a failure."""

import re
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.differential import data, helpers, patterns, wild
from tests.differential.compare import Call, assert_same_bits
from tests.support import define

# (rows, length), on both sides of the lengths at which the default schedule changes.
SHAPES = [
    *[(35, length) for length in (100, 31, 33, 64, 129)] * 2,
    *[(67, length) for length in (0, 1, 2, 3, 4, 7, 8, 16)],
    *[(11, length) for length in (256, 1000, 1027)] * 2,
    (300, 36),
    (4, 4100),
    (3, 9001),
    (2, 131_075),
    (1, 140_000),
]
LOOPS = [
    *["for i in range(n):"] * 10,
    "for i in range(1, n):",
    "for i in range(1, n - 1):",
    "for i in range(n - 1):",
    "for i in range(w, n):",
    "for i in range(n // 2):",
    "for i in range(0, n, 3):",
    "for i in range(n - 1, -1, -1):",
    "for i, value in enumerate(x):",
]
INDICES = [*["i"] * 10, "i - 1", "n - 1 - i", "-1 - i", "i // 2", "(i + w) % n", "0", "-1"]
TERMS = [
    *["{one}"] * 6,
    "({one} - {raw})",
    "({one} - {seed})",
    "abs({one})",
    "clamp({one})",
    "(-{one})",
    "(x[i] * {raw})",
    "({one} if {raw} > 0 else 0.5)",
]
TESTS = [
    "{one} > 0",
    "not np.isnan({one})",
    "{one} == 3",
    "{one} != {large}",
    "i % 5 < 2",
    "{j} < w",
    "i + 1 < n and x[i + 1] > {one}",
    "{one} < -1 or i == w",
]
BATCH = 10  # past its first ten cases, Hypothesis mostly varies those that it has, and finds less
INPUTS = {"x": "(n)", "y": "(n)", "k": "(n)", "w": "()", "grid": "(m,n)"}
OUTPUTS = {"ONE": "()", "ROW": "(n)", "BINS": f"({data.BINS})", "COL": "(m)", "GRID": "(m,m)", "TURNED": "(n,m)"}


class Diet(NamedTuple):
    """What kernels are made of, what they are fed, and how closely their results must agree."""

    families: dict
    terms: list[str]
    tests: list[str]
    seeds: list[str]
    rows: dict[str, list[str]]  # for x and for y, calls that take a shape and a seed
    same: str


DIETS = {
    "exact": Diet(
        patterns.FAMILIES,
        TERMS,
        TESTS,
        ["0.0", "-0.0", "1.5", "w", "x[0]", "y[-1]"],
        {"x": ["data.awkward({})"], "y": ["data.finite({})", "data.awkward({})"]},
        "assert_same_bits",
    ),
    "wild": Diet(
        wild.FAMILIES,
        wild.TERMS,
        wild.TESTS,
        wild.SEEDS,
        dict.fromkeys("xy", ["wild.rows({})", "wild.rows({}, dtype='f4')"]),
        "wild.assert_same_kind",
    ),
}
SCOPE = {"np": np, "data": data, "wild": wild, "assert_same_bits": assert_same_bits}  # of a case's expressions


class Fields(dict):
    """Fills each field of a pattern when it is first needed, so that no choice is made in vain."""

    def __init__(self, writer):
        self.writer = writer

    def __missing__(self, name):
        writer = self.writer
        makers = {"a": writer.term, "b": writer.term, "test": writer.test}
        makers |= dict.fromkeys(("j", "label"), lambda: writer.element("k"))
        makers["gain"] = lambda: writer.pick(*wild.GAINS).format_map(Fields(writer))
        makers["raw"] = lambda: writer.element(writer.pick("x", "y"))
        return self.setdefault(name, makers[name]() if name in makers else writer.recall(name))


class Writer:
    """Writes a kernel's body, and remembers what earlier loops have left for later ones."""

    def __init__(self, pick, length, diet, families):
        self.pick, self.diet = pick, diet
        self.families = [diet.families[name][0] for name in families for _ in range(diet.families[name][1])]
        self.known = {"row": ["x", "y"], "seed": [seed for seed in diet.seeds if length or "[" not in seed]}
        self.known["large"] = []
        self.outputs = {}
        self.patterns = 0

    def recall(self, kind):
        """The latest result is the likeliest, so that passes depend on each other."""
        choices = self.known[kind] or self.known["seed"]
        return self.pick(*choices, choices[-1], choices[-1])

    def element(self, array):
        return f"{array}[{self.pick(*INDICES)}]"

    def term(self):
        return self.pick(*self.diet.terms).format_map(self._operands())

    def test(self):
        return f"({self.pick(*self.diet.tests).format_map(self._operands())})"

    def _operands(self):
        fields = Fields(self)
        fields.update(one=self.element(self.recall("row")))
        return fields

    def output(self, match):
        name = f"{match[1].lower()}{self.patterns}_{match[2]}"
        self.outputs[name] = OUTPUTS[match[1]], match[2]
        return name

    def pattern(self):
        """The lines of a new pattern's parts, and what it leaves for later."""
        self.patterns += 1
        family = self.pick(*self.families)
        text = self.pick(*family) if isinstance(family, list) else family(self.pick).pattern()
        text = re.sub(r"\b([A-Z]+)_(\w\d)\b", self.output, text)
        text = re.sub(r"\b_([a-z]+)\b", rf"\g<1>{self.patterns}", text).format_map(Fields(self))
        text, _, result = text.partition(" => ")
        parts = [[_indented(line) for line in part.split(";") if line.strip()] for part in re.split(r"\|(?!=)", text)]
        return (parts if len(parts) == 3 else [parts[0], [], []]), result.split()

    def loop(self):
        patterns = [self.pattern()]
        while len(patterns) < 3 and self.pick(False, False, True):
            patterns.append(self.pattern())
        before, body, after = ([line for parts, _ in patterns for line in parts[part]] for part in range(3))
        for _, result in patterns:
            if result:
                self.known[result[0]].append(result[1])
        return [*before, *([self.pick(*LOOPS)] if body else []), *("    " + line for line in body), *after]

    def body(self):
        lines, loops = self.loop(), 1
        while not self.outputs or (loops < 3 and self.pick(False, False, True)):
            lines, loops = lines + self.loop(), loops + 1
        return lines


def _indented(line):
    return "    " * (len(line.strip()) - len(line.strip().lstrip(">"))) + line.lstrip("> ").rstrip()


def _input(name, pick, diet, rows, length):
    """An expression for the input, so that a report of the case is enough to run it again."""
    if name == "w":
        return pick(f"np.int64({pick(*range(1, 21))})", f"data.labels({rows}) + 1")
    which = f"seed={pick(*range(data.ROWS))}"
    if name == "x":
        return pick(*diet.rows["x"]).format(f"{rows}, {length}, {which}")
    if name == "grid":
        height = pick(2, 3) if length > 300 else pick(1, 4, 5, 19)
        return pick(*diet.rows["y"]).format(f"{rows}, {height}, {length}, {which}")
    shape = pick(f"{rows}, {length}", length)
    if name == "k":
        return f"data.labels({shape}, {which}, dtype={pick('i8', 'i4')!r})"
    return pick(*diet.rows["y"]).format(f"{shape}, {which} + 20")


class Case(NamedTuple):
    source: str
    layout: str
    inputs: tuple[str, ...]
    out: str
    order: str
    same: str

    def __repr__(self):
        keywords = f"out={self.out!r}", f"order={self.order!r}", f"same={self.same}"
        call = ", ".join([repr(self.layout), *self.inputs, *keywords])
        return f"\n{self.source}\nagree(kernel, {call})\n"

    def check(self, most=None):
        """Returns the schedules that ran: all that apply, or the `most` that `Call.check_schedules` picks."""
        kernel = define(self.source, vars(helpers))
        same, *inputs = (eval(text, dict(SCOPE)) for text in (self.same, *self.inputs))
        call = Call(kernel, self.layout, inputs, self.out, self.order, same)
        return call.check_schedules(both_orders=True, most=most)


@st.composite
def cases(draw, diet, families):
    def pick(*choices):
        return choices[draw(st.integers(0, len(choices) - 1))]

    rows, length = pick(*SHAPES)
    writer = Writer(pick, length, diet, families)
    lines = writer.body()
    names = [name for name in INPUTS if name == "x" or re.search(rf"\b{name}\b", " ".join(lines))]
    lines = ["n = len(x)", *["m = len(grid)"] * ("grid" in names), *lines]
    source = "\n    ".join([f"def kernel({', '.join([*names, *writer.outputs])}):", *lines]) + "\n"
    cores, dtypes = zip(*writer.outputs.values())
    layout = f"{','.join(map(INPUTS.get, names))}->{','.join(cores)}"
    inputs = tuple(_input(name, pick, diet, rows, length) for name in names)
    return Case(source, layout, inputs, " ".join(dtypes), pick("C", "C", "C", "F", *data.ORDERS), diet.same)


def search(check, number, families=(), shrink=True, diet="exact"):
    """Calls `check` on a batch of cases, which the seed `number` decides. A failure is shrunk, and then raised."""
    phases = [Phase.generate, Phase.shrink][: 1 + shrink]
    options = settings(
        max_examples=BATCH,
        phases=phases,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )

    @seed(number)
    @options
    @given(cases(DIETS[diet], families or tuple(DIETS[diet].families)))
    def every_case(case):
        check(case)

    every_case()
