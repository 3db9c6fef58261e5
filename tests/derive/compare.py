"""The two checks of a derivative, on data that may hold kinks, jumps, NaN and infinity."""

import numpy as np

from tests.derive.support import STEP

# Of the slope, and of the value, whose rounding the step magnifies.
_SLOPE_ERROR, _VALUE_ERROR = 2e-5, 1e-7


def smooth_slopes(function, inputs, tangents, others):
    """For each output, its central differences along `tangents`, and the error that they may have.

    They are NaN where the two sides differ, or where they do not add up with those along `others`, as at a tie.
    """

    def sides(directions):
        def moved(by):
            return function(*(x + by * t if t.dtype.kind in "fc" else x for x, t in zip(inputs, directions)))

        return [
            np.stack([high - middle, middle - low]) / STEP if middle.dtype.kind in "fc" else np.zeros((2, *low.shape))
            for high, middle, low in zip(moved(STEP), outputs, moved(-STEP))
        ]

    outputs, found = function(*inputs), []
    with np.errstate(all="ignore"):
        both = [tangent + other for tangent, other in zip(tangents, others)]
        for output, first, second, summed in zip(outputs, sides(tangents), sides(others), sides(both)):
            error = _SLOPE_ERROR * (abs(first[0]) + abs(second[0])) + _VALUE_ERROR * (1 + abs(output * 1.0))
            gaps = first[0] - first[1], second[0] - second[1], (first + second - summed).mean(0)
            is_smooth = np.isfinite(error) & np.all(np.abs(gaps) <= error, axis=0)
            found.append((np.where(is_smooth, first.mean(0), np.nan), error))
    return found


def assert_slopes(pushed, slopes, rounding=0.0):
    """Returns how many elements were compared. `rounding` is relative to the largest tangent of an output."""
    count = 0
    for number, (got, (wanted, error)) in enumerate(zip(pushed, slopes, strict=True)):
        known = ~np.isnan(wanted)
        allowed = 2 * error + rounding * (1 + np.max(abs(wanted), where=known, initial=0))
        with np.errstate(all="ignore"):
            wrong = known & ~(abs(got - wanted) <= allowed)
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0].tolist())
            example = f"at {place} it is {got[place]}, and the differences give {wanted[place]}"
            raise AssertionError(f"jvp of output {number} is wrong in {wrong.sum()} of {known.sum()}: {example}")
        count += int(known.sum()) * (got.dtype.kind in "fc")
    return count


def assert_transposed(pushed, cotangents, pulled, tangents, rounding=1e-9, rows=()):
    """The dot-product identity, in each row whose derivatives are all finite. Returns how many such rows there are."""

    def products(firsts, seconds):
        pairs = (np.multiply(first, second, dtype="c16").real for first, second in zip(firsts, seconds, strict=True))
        return np.concatenate([each.reshape(*rows, each.size // np.prod(rows, dtype=int)) for each in pairs], axis=-1)

    with np.errstate(all="ignore"):
        forward, reverse = products(pushed, cotangents), products(pulled, tangents)
        scale = 1 + abs(forward).sum(-1) + abs(reverse).sum(-1)
        forward, reverse = forward.sum(-1), reverse.sum(-1)
        wrong = np.isfinite(scale) & (abs(forward - reverse) > rounding * scale)
    if wrong.any():
        row = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(f"vjp is not the transpose of jvp in row {row}: {reverse[row]} against {forward[row]}")
    return int(np.isfinite(scale).sum())
