"""Every schedule against the serial one, and that against numba.njit."""
