"""Put patterns together into a kernel with its inputs. A seed always gives the same case."""

import importlib.util
import random
import re
import tempfile
from pathlib import Path

import numpy as np

from tests.differential import data
from tests.differential.compare import Call
from tests.differential.patterns import FAMILIES, PRELUDE

# (rows, length), on both sides of the lengths at which the default schedule changes.
SHAPES = [
    *[(67, length) for length in (0, 1, 2, 3, 4, 7, 8, 16)],
    *[(35, length) for length in (31, 33, 64, 100, 129)] * 2,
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
INPUTS = {"x": "(n)", "y": "(n)", "k": "(n)", "w": "()", "grid": "(m,n)"}
OUTPUTS = {"ONE": "()", "ROW": "(n)", "BINS": f"({data.BINS})", "COL": "(m)", "GRID": "(m,m)"}


class Writer:
    """Writes a kernel's body, and remembers what earlier loops have left for later ones."""

    def __init__(self, rng, length, families):
        self.rng, self.families = rng, families
        self.known = {"row": ["x", "y"], "seed": ["0.0", "-0.0", "1.5", "w"] + ["x[0]", "y[-1]"] * (length > 0)}
        self.known["large"] = []
        self.outputs = {}
        self.patterns = 0

    def recall(self, kind):
        """The latest result is the likeliest, so that passes depend on each other."""
        choices = self.known[kind] or self.known["seed"]
        return self.rng.choice([*choices, choices[-1], choices[-1]])

    def element(self, array):
        return f"{array}[{self.rng.choice(INDICES)}]"

    def term(self):
        one, other = (self.element(self.recall("row")) for _ in range(2))
        forms = [f"({one} - {other})", f"({one} - {self.recall('seed')})", f"abs({one})", f"clamp({one})", f"(-{one})"]
        forms += [f"({self.element('x')} * {self.element('y')})", f"({one} if {other} > 0 else 0.5)"]
        return self.rng.choice([one] * 6 + forms)

    def test(self):
        one = self.element(self.recall("row"))
        forms = [f"{one} > 0", f"not np.isnan({one})", f"{one} == 3", f"{one} != {self.recall('large')}", "i % 5 < 2"]
        forms += [f"{self.element('k')} < w", f"i + 1 < n and x[i + 1] > {one}", f"{one} < -1 or i == w"]
        return f"({self.rng.choice(forms)})"

    def output(self, match):
        name = f"{match[1].lower()}{self.patterns}_{match[2]}"
        self.outputs[name] = OUTPUTS[match[1]], match[2]
        return name

    def pattern(self):
        """The lines of a new pattern's parts, and what it leaves for later."""
        self.patterns += 1
        (choices,) = self.rng.choices(*zip(*(FAMILIES[name] for name in self.families)))
        text = re.sub(r"\b([A-Z]+)_(\w\d)\b", self.output, self.rng.choice(choices))
        text = re.sub(r"\b_([a-z]+)\b", rf"\g<1>{self.patterns}", text).format(
            a=self.term(),
            b=self.term(),
            raw=self.element(self.rng.choice("xy")),
            j=self.element("k"),
            label=self.element("k"),
            test=self.test(),
            **{kind: self.recall(kind) for kind in self.known},
        )
        text, _, result = text.partition(" => ")
        parts = [[_indented(line) for line in part.split(";") if line.strip()] for part in re.split(r"\|(?!=)", text)]
        return (parts if len(parts) == 3 else [parts[0], [], []]), result.split()

    def loop(self):
        patterns = [self.pattern() for _ in range(self.rng.choice([1, 1, 2, 2, 3]))]
        before, body, after = ([line for parts, _ in patterns for line in parts[part]] for part in range(3))
        for _, result in patterns:
            if result:
                self.known[result[0]].append(result[1])
        return [*before, *[self.rng.choice(LOOPS)] * bool(body), *("    " + line for line in body), *after]


def _indented(line):
    return "    " * (len(line.strip()) - len(line.strip().lstrip(">"))) + line.lstrip("> ").rstrip()


def _load(source, path):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


class Case:
    def __init__(self, seed, families=tuple(FAMILIES)):
        rng = random.Random(seed)
        (rows, length), self.order = rng.choice(SHAPES), rng.choice(["C", "C", "C", "F", *data.ORDERS])
        writer, lines = Writer(rng, length, families), []
        for _ in range(rng.choice([1, 2, 2, 3])):
            lines += writer.loop()
        while not writer.outputs:
            lines += writer.loop()
        names = [name for name in INPUTS if name == "x" or re.search(rf"\b{name}\b", " ".join(lines))]
        lines = ["n = len(x)", *["m = len(grid)"] * ("grid" in names), *lines]
        self.source = "\n    ".join([f"def kernel({', '.join([*names, *writer.outputs])}):", *lines]) + "\n"
        cores, dtypes = zip(*writer.outputs.values())
        self.layout, self.out = f"{','.join(map(INPUTS.get, names))}->{','.join(cores)}", " ".join(dtypes)
        height = rng.choice([2, 3] if length > 300 else [1, 4, 5, 19])
        arrays = {
            "x": data.awkward(rows, length, seed=seed),
            "y": rng.choice([data.finite, data.awkward])(*rng.choice([(rows, length), (length,)]), seed=seed + 5),
            "k": data.labels(*rng.choice([(rows, length), (length,)]), seed=seed, dtype=rng.choice(["i4", "i8"])),
            "w": rng.choice([np.int64(rng.randint(1, 20)), data.labels(rows, seed=seed) + 1]),
            "grid": rng.choice([data.finite, data.awkward])(rows, height, length, seed=seed),
        }
        self.inputs = [arrays[name] for name in names]

    def check(self):
        """Returns the schedules that ran."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                kernel = _load(f"{PRELUDE}\n\n{self.source}", Path(folder, "generated.py"))
                return Call(kernel, self.layout, self.inputs, self.out, self.order).check_schedules()
            except Exception as error:
                error.add_note(f"with layout {self.layout} and\n{self.source}")
                raise
