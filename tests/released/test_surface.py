"""The public names and their parameters. A line may be added here, or gain optional parameters, and nothing else."""

import inspect
import unittest

import numpy as np

import gufunc
from tests.calls.kernels import VV, sum_row
from tests.support import cpu_only

NAMES = "CompileError GUFuncVectorize GeneralizedUFunc LazyArray fuse guvectorize lazy prepare supports_cuda vectorize"
FUNCTIONS = """
    GUFuncVectorize(func, signature, identity=None, **options)
    fuse(function=None, /, *, target='auto')
    guvectorize(*args, **options)
    lazy(array)
    prepare(*results, target='auto')
    supports_cuda()
    vectorize(signatures=None, /, **options)
"""
BUILDER = """
    add(signature)
    build_ufunc()
"""
UFUNC = """
    check(*args, rows=None, **keywords)
    defvjp(rule)
    explain(*args, source=True, **keywords)
    tune(*args, **keywords)
    jvp(*args, **keywords)
    vjp(*args, **keywords)
    identity; nargs; nin; nout; ntypes; signature; types
"""
ELEMENTWISE = """
    accumulate(array, axis=..., dtype=..., out=None)
    at(a, indices, b=None, /)
    outer(a, b, /, **keywords)
    reduce(array, axis=..., dtype=..., out=None, keepdims=..., initial=..., where=...)
    reduceat(array, indices, axis=..., dtype=..., out=None)
"""
LAZY = """
    compute(*, target='auto')
    explain(*, target='auto', source=True)
    reshape(shape, /, *more)
    transpose(*axes)
    conj(); copy(); ravel()
    astype(*args, **keywords); broadcast_to(*args, **keywords); clip(*args, **keywords); round(*args, **keywords)
    max(*args, **keywords); mean(*args, **keywords); min(*args, **keywords); sum(*args, **keywords)
    swapaxes(*args, **keywords)
    T; dtype; imag; ndim; real; shape; size
"""
FUSED = "explain(*args, **keywords)"
PREPARED = "explain(*, source=True); launches; run()"

OPTIONS = {"target": "cpu", "cache": True, "strict": False, "fastmath": False, "weak_scalars": False}
OPTIONS |= {"boundscheck": False, "forceobj": False, "identity": None}
OPTIONS |= {"nopython": True, "nogil": True, "writable_args": ()}
KEYWORDS = {"out": None, "axis": -1, "axes": [-1], "keepdims": False, "dtype": "f8", "signature": "d->d", "order": "K"}
KEYWORDS |= {"casting": "safe", "subok": True, "sizes": {}, "stream": None, "progress": False, "schedule": None}
KEYWORDS |= {"tile": None}


def listed(text):
    return {entry.strip() for entry in text.replace(";", "\n").strip().splitlines() if entry.strip()}


def spelled(owner, name):
    if not callable(member := getattr(owner, name)):
        return name
    parameters = [
        each.replace(annotation=each.empty, default=... if type(each.default) is object else each.default)
        for each in inspect.signature(member).parameters.values()
    ]
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


@cpu_only
class Surface(unittest.TestCase):
    def test_the_package(self):
        self.assertEqual(sorted(gufunc.__all__), NAMES.split())
        made_by_functions = {"CompileError", "GeneralizedUFunc", "LazyArray"}
        self.assertEqual({spelled(gufunc, name) for name in {*gufunc.__all__} - made_by_functions}, listed(FUNCTIONS))
        self.assertTrue(issubclass(gufunc.CompileError, TypeError))

    def test_the_members_of_each_object(self):
        builder, array = gufunc.GUFuncVectorize(sum_row, "(n)->()"), gufunc.lazy(np.ones(3))
        for made, members in [
            (builder, BUILDER),
            (builder.build_ufunc(), UFUNC),
            (gufunc.vectorize(lambda a, b: a + b), UFUNC + ELEMENTWISE),
            (array, LAZY),
            (gufunc.fuse(lambda a: a + 1), FUSED),
            (gufunc.prepare(array + 1, target="python"), PREPARED),
        ]:
            with self.subTest(type(made).__name__):
                self.assertEqual({spelled(made, name) for name in dir(made) if name[0] != "_"}, listed(members))

    def test_options_and_keywords(self):
        f = gufunc.guvectorize([VV], "(n)->()", **OPTIONS)(sum_row)
        for name, value in KEYWORDS.items():
            with self.subTest(name):
                self.assertEqual(f(np.ones((2, 3)), **{name: value}).tolist(), [3, 3])
