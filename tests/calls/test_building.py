"""Layouts, signatures and options are checked when they are given, and a ufunc describes itself as NumPy's do."""

import numpy as np

import gufunc
from gufunc import GeneralizedUFunc, GUFuncVectorize, guvectorize, vectorize
from gufunc.calls.layout import compute, parse_layout
from gufunc.calls.signatures import Declared, parse_signature
from tests.calls.kernels import VV, Case, dot, dot_rows, row_sum, sum_row
from tests.support import cpu_only

F4, F8 = np.dtype("f4"), np.dtype("f8")


@cpu_only
class Layouts(Case):
    def test_names_literals_formulas_and_optional_dimensions(self):
        layout = parse_layout(" (m?, n) , (3,),() -> (n + 1), (min(m, n))")
        self.assertEqual(layout.inputs, (("m", "n"), (3,), ()))
        self.assertEqual(layout.outputs, (("n+1",), ("min(m,n)",)))
        self.assertEqual(layout.optional, {"m"})

    def test_layout_without_outputs(self):
        for text in ("(n),(n)", "(n),(n)->"):
            self.assertEqual(parse_layout(text).outputs, ())

    def test_formulas_follow_python(self):
        self.assertEqual(compute("n*(n-1)//2+max(n,m)%4", {"n": 5, "m": 7}), 13)

    def test_bad_layouts_say_what_is_wrong(self):
        for text, reason in {
            "n->()": "not in parentheses",
            "(n->()": "parenthesis",
            "(n)(m)->()": "comma",
            "->()": "no inputs",
            "(n,,m)->()": "not a name",
            "(n)->(n/2)": "not a name",
            "(n)->(-1)": "not a name",
            "(n)->(print(n))": "not a name",
            "(n)->(m+1)": "'m', which is no dimension",
            "(n?)->(n)": "everywhere or nowhere",
            "(n)->()->()": "bad layout",
        }.items():
            with self.subTest(text), self.assertRaisesRegex(ValueError, reason):
                GUFuncVectorize(sum_row, text)

    def test_kernel_must_take_the_operands(self):
        with self.assertRaisesRegex(TypeError, r"dot_rows takes 3 parameters, but layout \(n\)->\(\) has 1 inputs"):
            GUFuncVectorize(dot_rows, "(n)->()")


@cpu_only
class Signatures(Case):
    def test_spellings_of_one_signature(self):
        from numba import float32, float64, types, void

        for given in (
            "void(float32[:, :], float64)",
            " ( f4[:,::1] , f8 ) ",
            "float32[:, :], double",
            "none(numba.float32[::1, :], types.float64)",
            "void(Array(float32, 2, 'C', readonly=True), float64)",
            (float32[:, :], float64),
            ["f4[:, :]", np.float64],
            void(types.Array(float32, 2, "F"), float64),
        ):
            with self.subTest(given):
                self.assertEqual(parse_signature(given)[1:], ((Declared(F4, 2), Declared(F8)), ()))

    def test_every_scalar_name_means_what_it_does_in_numba(self):
        import numba
        from numba.np.numpy_support import as_dtype

        for name in numba.types.__all__:
            known = getattr(numba.types, name)
            if isinstance(known, numba.types.Number | numba.types.Boolean):
                with self.subTest(name):
                    self.assertEqual(parse_signature(name).arguments, (Declared(as_dtype(known)),))

    def test_dates_records_and_results(self):
        import numba

        record = np.dtype([("a", "i4"), ("b", "f8")], align=True)
        given = numba.types.UniTuple(numba.float32, 2)(numba.from_dtype(record)[:], numba.types.NPDatetime("ms"))
        wanted = (Declared(record, 1), Declared(np.dtype("M8[ms]"))), (Declared(F4),) * 2
        self.assertEqual(parse_signature(given)[1:], wanted)
        wanted = (Declared(np.dtype("m8[s]"), 1),), (Declared(F4), Declared(F8))
        self.assertEqual(parse_signature("Tuple((f4, f8))(NPTimedelta('s')[:])")[1:], wanted)

    def test_bad_signatures_are_refused_when_added(self):
        builder = GUFuncVectorize(sum_row, "(n)->()")
        for given, reason in [
            ("void(flaot32[:], float32[:])", "did you mean 'float32'"),
            ("void(float32[:], float32[:]", "never closed"),
            ("void(float32[3], float32[:])", "is not a type"),
            ("void(print('ran'), float32[:])", "is not a type"),
            ("void(float32[:])", "1 types for 1 inputs and 1 outputs"),
            ("void(float32[:, :], float32[:])", r"argument 0 has 1 core dimensions .* write float32\[:\]"),
            ("void(float32, float32[:])", "argument 0 has 1 core dimensions"),
            ("float32(float32[:], float32[:])", r"declare it as void"),
            (3, "neither a string nor a tuple"),
        ]:
            with self.subTest(given), self.assertRaisesRegex(TypeError, reason):
                builder.add(given)


@cpu_only
class Options(Case):
    def test_numbas_options_are_accepted(self):
        options = dict(nopython=True, writable_args=(0,), identity=0, cache=False, fastmath={"nnan"}, target="parallel")
        self.assertEqual(guvectorize([VV], "(n)->()", **options)(sum_row).identity, 0)

    def test_unknown_option_and_target(self):
        with self.assertRaisesRegex(TypeError, "unknown option 'stict'.* strict"):
            guvectorize([VV], "(n)->()", stict=True)(sum_row)
        with self.assertRaisesRegex(ValueError, "unknown target 'gpu'.*'cuda'"):
            guvectorize([VV], "(n)->()", target="gpu")(sum_row)

    def test_decorator_without_a_layout(self):
        for args in [(sum_row,), ([VV],), ()]:
            with self.assertRaisesRegex(TypeError, r"write @guvectorize\(layout\)"):
                guvectorize(*args)


@cpu_only
class Attributes(Case):
    def test_public_names(self):
        names = "CompileError GUFuncVectorize GeneralizedUFunc guvectorize supports_cuda vectorize".split()
        self.assertEqual(sorted(gufunc.__all__), sorted([*names, "LazyArray", "fuse", "lazy", "prepare"]))

    def test_protocol(self):
        self.assertIsInstance(dot, GeneralizedUFunc)
        self.assertEqual((dot.nin, dot.nout, dot.nargs, dot.signature, dot.identity), (2, 1, 3, "(n),(n)->()", None))
        self.assertEqual((row_sum.__name__, row_sum.__doc__), ("sum_row", "Adds up a row."))
        self.assertRegex(repr(row_sum), r"sum_row.*\(n\)->\(\).*float64")

    def test_types_keep_their_order_and_later_overloads_change_no_built_ufunc(self):
        builder = GUFuncVectorize(sum_row, "(n)->()")
        for signature in (VV, "(f4[:], i2[:])", VV):
            builder.add(signature)
        built = builder.build_ufunc()
        builder.add("(i1[:], i1[:])")
        self.assertEqual((built.types, built.ntypes), (["d->d", "f->h"], 2))

    def test_elementwise_protocol(self):
        @vectorize(["f8(f8, f8)", "(f4, f4)"], identity="reorderable")
        def add(a, b):
            return a + b

        self.assertEqual((add.signature, add.nin, add.identity, add.types), (None, 2, None, ["dd->d", "ff->f"]))

    def test_building_imports_neither_numba_nor_cupy(self):
        self.scripts(
            """
            import sys
            @guvectorize(["void(f4[:], f4[:])"], "(n)->()")
            def first(row, out):
                out[0] = row[0]
            assert not {"numba", "cupy"} & set(sys.modules)
            """
        )
