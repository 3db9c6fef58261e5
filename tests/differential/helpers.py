"""What the patterns call."""

import numba


@numba.njit
def clamp(value, limit=1.0):
    if value > limit:
        return limit
    return value


@numba.njit
def total(values):
    result = 0.0
    for value in values:
        result += clamp(value)
    return result


@numba.njit
def store(array, index, value):
    array[index] = value


@numba.njit
def step(running, least, value):
    return running + value, min(least, value)


@numba.njit
def shift(source, target):
    for i in range(1, len(source)):
        target[i] = source[i - 1]


@numba.njit
def first_above(values, limit):
    for i, value in enumerate(values):
        if value > limit:
            return i
    return -1


@numba.njit
def checked(value, limit):
    if abs(value) == limit:
        raise ValueError("at the limit")
    return 2 * value
