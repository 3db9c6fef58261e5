"""`np.random`. Each algorithm is the one that NumPy chose, and takes its bits in NumPy's order."""

from gufunc.frontend.library.random import continuous, discrete, integers, legacy, sampling, seeding  # noqa: F401
