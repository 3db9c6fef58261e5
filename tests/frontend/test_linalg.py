import unittest

import numpy as np

from tests.frontend.harness import agree, data
from tests.support import build


class SmallMatrices(unittest.TestCase):
    def test_products(self):
        def results(m, v):
            return (
                v @ v,
                m @ v,
                np.dot(m.T, m),
                (m @ m.T) @ m,
                m[:, 0] @ m,
                np.outer(v, v),
                np.vdot(v, v),
                np.cross(v[:3], m[0, :3]),
                np.cross(m[:, 1:4], v[2:]),
                np.vecdot(m, v),
            )

        agree(results, "(m,n),(n)", [data(2, 6, 5, dtype="int32"), data(2, 5, dtype="int32", seed=1)])

    def test_norms_and_covariance(self):
        def results(m):
            v, norm = m[0], np.linalg.norm
            return (
                norm(v),
                norm(v, 1),
                norm(v, np.inf),
                norm(v, 3),
                norm(m),
                norm(m, axis=1),
                norm(m, 1),
                np.cov(m),
                np.corrcoef(v, m[1]),
            )

        agree(results, "(m,n)", [data(2, 3, 7, dtype="float32")], rtol=1e-6)

    def test_factorizations_pivot(self):
        def results(m, v):
            return (
                np.linalg.solve(m, v),
                np.linalg.inv(m),
                np.linalg.det(m),
                np.linalg.cholesky(m @ m.T),
                *np.linalg.slogdet(m),
                np.linalg.det(m * 0),
            )

        m = data(4, 5, 5)
        m[:, 0, 0] = 0
        agree(results, "(n,n),(n)", [m, data(4, 5)], [m[:, 1:4, 1:4], data(4, 3)], rtol=1e-9)

    def test_complex_matrices(self):
        def results(m):
            return np.linalg.solve(m, m[0]), np.linalg.cholesky(m @ m.conj().T), np.linalg.norm(m), m.mean(), m.var()

        agree(results, "(n,n)", [data(2, 5, 5) + 1j * data(2, 5, 5, seed=1)], rtol=1e-9, dtype=complex)

    def test_singular_matrix_raises(self):
        with self.assertRaisesRegex(np.linalg.LinAlgError, "Singular"):
            build(lambda m: np.linalg.inv(m), None, "(n,n)->(n,n)")(np.ones((2, 3, 3)))
