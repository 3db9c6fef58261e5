"""Time sorts and selections on one CPU thread, beside numba.guvectorize and NumPy.

kernels   the best of interleaved calls, in nanoseconds for each element; every result is checked against Numba's
patterns  the time on sorted, reversed, constant, two-valued and organ-pipe rows, relative to that on random ones
"""
