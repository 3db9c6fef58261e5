"""Kernels from a few lines of text, in the notation of the generator: `;` starts a line, and `>` indents it."""

import itertools

from tests.support import define


def kernel_of(parameters, text):
    lines = [line.strip() for line in text.split(";")]
    indented = ("    " * (1 + len(line) - len(line.lstrip(">"))) + line.lstrip("> ") for line in lines)
    return define("\n".join([f"def kernel({parameters}):", *indented, ""]))


def products():
    """A matrix product in each order of its loops, with the fill before the nest, and inside it where it can be."""
    loops = {"i": "for i in range(len(a)):", "j": "for j in range(b.shape[1]):", "k": "for k in range(len(b)):"}
    for order in map("".join, itertools.permutations("ijk")):
        first, second, third = (loops[counter] for counter in order)
        rest = f"> {second}; >> {third}; >>> out[i, j] += a[i, k] * b[k, j]"
        yield order, kernel_of("a, b, out", f"out[:] = 0; {first}; {rest}")
        if fill := {"i": "out[i, :] = 0", "j": "out[:, j] = 0"}.get(order[0]):
            yield f"{order}, filled inside", kernel_of("a, b, out", f"{first}; > {fill}; {rest}")
