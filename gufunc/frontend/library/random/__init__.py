"""`np.random`. Each algorithm is the one that NumPy chose, and takes its bits in NumPy's order."""

from gufunc.frontend.library.random import legacy, seeding  # noqa: F401
