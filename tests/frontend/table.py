"""Every function of the library, as the expressions that are compared with NumPy. To add a function, add a line.

`comparison.cases` explains the notation, `diets.OPERANDS` the letters, and `comparison.Case` the keywords. Whatever a
keyword allows is a difference from NumPy, and docs/kernels.md must list it.
"""

from functools import partial

from tests.frontend import diets
from tests.frontend.comparison import cases

COMPLEX = "complex128"
WHOLE = "bool int8 uint8 int64 uint64"
WIDE = "int64 uint64 float32 float64 complex128"
EMPTY = ("empty", "all empty")
EXTREME = ("nan", "infinite", "huge", "tiny", "both", "all missing")

# Keywords, methods and second names share the code of the plain call, and so need fewer dtypes.
few = partial(cases, dtypes="int8 float32")
once = partial(cases, dtypes="float32")
elements = partial(cases, diet=diets.elements)
numbers = partial(cases, dtypes="bool int8 uint64 float32 float64 complex128", diet=diets.numbers, python=True)

BUILT_IN = [
    *numbers("{abs|bool|complex|float|int|round}(x); {divmod|max|min}(x, y)"),
    *numbers("complex(x, y)", refused=COMPLEX),
    *numbers("round(x, {1|-1|i})", dtypes="int8 int64 float64", python=False),
    *numbers("operator.{add|sub|mul|truediv|floordiv|mod|and_|or_|xor|rshift}(x, y)", inexact=True),
    *numbers("operator.{lt|le|gt|ge|eq|ne}(x, y); operator.{neg|pos|abs}(x)"),
    *numbers("operator.lshift(x, y); operator.invert(x)", dtypes="int8"),
    *numbers("{pow|operator.pow}(x, y)", dtypes="uint64 float32 float64 complex128", python=False),
    *cases("{abs|all|any|len}(a)"),
    *cases("{max|min}(a)", refused=COMPLEX),
    *cases("sorted(a)", like="np.sort(a)"),
    *cases("sum(a{|, 0.5}); list(a); a.tolist()", "int64 float64 complex128", python=True),
    *few("{max|min}((x, y, x)); tuple(a.shape); type(x)(i); isinstance({a|[x]}, (tuple, np.ndarray)); ord('a')"),
    *few("isinstance(x, {float|int|np.floating|np.integer|np.int8}); a[slice(1, i)]; len(range(i, 9, {2|-2|i}))"),
    *once("[p * q for p, q in zip(a, c{|, strict=True})]; [k for k, _ in enumerate(a{|, i})]", python=True),
    *once("[p * 9 + q for p, q in np.ndindex(m.shape)]; [v for _, v in np.ndenumerate(m)]", python=True),
    *once("[p for p in reversed(a)]; a[:1].item()", python=True),
    *once("say(chr(i + 72), str(i), repr(i), i, i / 2, i > 0, None, 'text')"),
]

MATH = [
    *numbers("math.{sqrt|cbrt|exp|exp2|expm1|log|log2|log10|log1p|sin|cos|tan|asin|acos|atan|sinh|cosh|tanh}(x)"),
    *numbers("math.{asinh|acosh|atanh|erf|erfc|gamma|lgamma|floor|ceil|trunc|isnan|isinf|isfinite|fabs}(x)"),
    *numbers("math.{degrees|radians|frexp|modf}(x); math.ldexp(x, {i|-200})"),
    *numbers("math.{atan2|hypot|fmod|copysign|pow|log|gcd|isclose}(x, y)"),
    *numbers("math.isclose(x, y, {rel_tol|abs_tol}=0.7); math.nextafter(x, y)", dtypes="float64"),
    *once("math.{pi|e|tau|inf|nan}; math.factorial(i)", checked=True),
    *numbers("cmath.{sqrt|exp|log|log10|sin|cos|tan|asin|acos|atan|sinh|cosh|tanh|asinh|acosh|atanh}(x)", inexact=True),
    *numbers("cmath.{isnan|isinf|isfinite|phase|polar}(x); cmath.{rect|log}(x, y)", inexact=True),
    *elements("special.{erf|erfc|expit|gamma|ndtr}(a)", dtypes=WIDE, refused=COMPLEX),
    *elements("special.gammaln(a)", dtypes=WIDE, refused=COMPLEX, inexact=True, skip=("tiny", "limits")),
]

ELEMENTWISE = [
    *elements("np.{sqrt|cbrt|exp|log|log10|sin|cos|tan|sinh|cosh|tanh}(a); np.arc{sin|cos|tan|sinh|cosh|tanh}(a)"),
    *elements("np.{exp2|expm1|log2|log1p}(a); np.{maximum|minimum|fmax|fmin}(a, b)", refused=COMPLEX),
    *elements("np.{less|less_equal|greater|greater_equal}(a, b); np.clip(a, b, x)", refused=COMPLEX),
    *elements("np.clip(a, {-1|1}, {2.5|300}); np.clip(a, i, 3)", refused=COMPLEX),
    *elements("np.spacing(a); np.nextafter(a, b)", refused="bool int8 uint8 float16"),
    *elements("np.{radians|deg2rad|degrees|rad2deg|signbit|negative|positive|absolute|fabs|sign|conj|invert}(a)"),
    *elements("np.{floor|ceil|trunc|rint|fix|modf|isnan|isinf|isfinite|isreal|iscomplex|logical_not}(a)"),
    *elements("np.{isposinf|isneginf}(a)", lenient=COMPLEX),
    *elements("np.{add|subtract|floor_divide|remainder|fmod|divmod|gcd|lcm}(a, b)"),
    *elements("np.{multiply|divide|float_power}(a, b); np.square(a); np.sinc(a)", inexact=True),
    *elements(
        "np.reciprocal(a)",
        inexact=True,
        like="np.reciprocal(a) if a.dtype.kind in 'fc' else np.reciprocal(a) * (a != 0)",
    ),
    *elements("np.{hypot|arctan2|copysign|heaviside|logaddexp|logaddexp2|equal|not_equal}(a, b)"),
    *elements("np.{logical|bitwise}_{and|or|xor}(a, b); np.{left|right}_shift(a, b); np.ldexp(a, {u|i})"),
    *elements("np.power(a, b); a ** {2|3|0|-1|0.5}; 2 ** a", checked=True, inexact=True),
    *elements("np.power(0j, a)", dtypes=COMPLEX, inexact=True),
    *elements("a ** i; a {+|<|==} i", dtypes="int8 uint8 uint64 float16", checked=True),
    *elements("a {+|/|<|==} {1|-1|300|0.1|f|u|x}", dtypes="bool uint8 uint64 float32"),
    *elements("np.{real|imag}(a); a.{real|imag}"),
    *elements("np.{angle|round|nan_to_num}(a); a.{conj|conjugate}(); np.{isclose|allclose|array_equal}(a, b)"),
    *elements("np.round(a, {1|-1|i}); np.clip(a)", lenient="bool", inexact=True),
    *elements(
        "np.where(a, b, {1|0.5|f}); np.select([a != 0, a == b], [a, {b|u}]{|, 0.5}); np.select([a == b], [a, b])"
    ),
    *few("np.add(a, b, {out=b|b|dtype=np.float64|out=m|out=f}); np.{less|divide}(a, b, dtype=bool)"),
    *few("np.add(a, b, {dtype=np.int8|out=u}); np.copyto(a, {b|x|c|f})", lenient="int8 float32"),
    *few("np.{sqrt|abs}(a, dtype=np.float64); np.ldexp(a, u, dtype=np.float64); np.angle(a, deg=True); a + c; m + a"),
    *few("np.nan_to_num(a, nan=1, posinf=2, neginf=3); np.around(a, out=b); a.round(1); np.where(m)"),
    *few(
        "np.select([a > b, a < b], [1, {2|x}]); np.select([x > 0, x < 0], [x, y]); np.select(a > 0, b, 0.5)", skip=EMPTY
    ),
    *few("np.where(a > b, a, i); np.clip(a, {min|max}=1, out=b); a.clip(0, 1)"),
    *few("np.{isclose|allclose}(a, b, {rtol=0.5|atol=1|equal_nan=True}); np.array_equal(a, {a|c|m})"),
    *cases("np.{add|multiply|subtract|divide|logical_or|bitwise_xor|hypot}.accumulate(a)", inexact=True),
    *few("np.{maximum|minimum}.accumulate(m{|, axis=1})"),
    *cases("np.polyval(a, {3|0.5|x|c}); np.polyval([1, 2, 3], a)", inexact=True, skip=EMPTY),
]

TYPES = [
    *cases("np.{complex64|bool_}(a); a.dtype.type({1|a}); a.astype({bool|complex|a.dtype})"),
    *cases("np.{float16|float64}(a)", refused=COMPLEX),
    *cases("np.{int8|uint64}(a); a.astype(np.int16)", WHOLE),
    *few("a.astype(np.float32, copy=False); np.astype(a, 'f8'); a.view(); a.view(a.dtype); x.view(np.uint32)"),
    *cases("np.finfo(a.dtype).{eps|max|tiny}; np.iinfo(a.dtype).bits; a.dtype.kind == 'f'; a.itemsize"),
    *cases("np.result_type(a, {1|1.0|u|np.float32}).type(1); np.promote_types(a.dtype, np.int8).type(1)"),
    *cases("np.issubdtype(a.dtype, np.{integer|inexact|int8}); np.iscomplexobj(a)"),
    *once("np.dtype('i2').type(i); np.isscalar({a|x}); np.{shape|ndim|size}({m|x})"),
]

MAKING = [
    *cases("np.{zeros|ones}_like(a); np.full_like(a, 2); np.full(3, x); np.empty_like(a)[:0]; np.{array|asarray}(a)"),
    *once("np.{zeros|ones}({i|(2, i)}{|, np.int8}, order='C'); np.empty((i, 0), np.uint8, 'C'); np.zeros(2, None)"),
    *once("np.full({i|m.shape}, {1|1.5|a}, order='C'); np.full(2, 2.5, np.int8); np.full_like(m, a, np.float64)"),
    *once("np.{zeros|ones|empty}_like(a, bool, shape=(i, 0)); np.full_like(a, 1, shape=i)"),
    *few("np.{array|asarray|asanyarray}(m, {np.float32|complex}); np.array([x, {y|1|0.5}]); np.array([a, {b|c|f}])"),
    *once("np.as{contiguous|fortran}array({a|a[::2]|a[::-1]|a[1:]|m|m.T|m[:, 1:]|np.diag(m)|x|a, float})"),
    *once("np.ascontiguousarray(m[{0|:, 0}])", checked=True),
    *few("np.copy(a, order='C'); m.copy(); a.fill(x); np.fill_diagonal(m, {x|c})"),
    *once("np.arange({i|1, i|i, 9, 2|9, i, -2|0, 5, i|0.5, i|1, 2, 0.3}); np.arange(i, dtype={np.int8|float})"),
    *once("np.arange(0.5, 4, 1.5, dtype=int); np.arange(np.{int8|float32|uint8}(1), np.{int8|float32}(4))"),
    *cases("np.linspace(x, y, {4|1}); np.logspace(x, y, 3)", inexact=True),
    *once("np.linspace(0, 1); np.logspace(0, 2, 3, False, base=2); np.eye(2, 3, i, np.int8)"),
    *once("np.linspace(0, 5, i, {True|False}{|, dtype=int}); np.eye(i); np.identity(i{|, bool})", checked=True),
    *once("np.arange(0, 2.0, i)", checked=True),
    *once("np.fromfunction(lambda p, q: p - 2 * q, (2, 3){|, dtype=int})"),
    *cases("np.diag({a|m}); np.{tril|triu}(m)"),
    *cases("np.vander(a)", inexact=True),
    *once("np.diag({a|m|t}, i); np.{tril|triu}({m|t|a}, i); np.vander(a, i, increasing=True)"),
]

ARRANGING = [
    *few("np.reshape(m, {-1|(-1, 1)|m.shape[::-1]}); a.reshape({2, -1|-1, 2|abs(i)|2, 3}); m.T.reshape(-1)"),
    *once("a.reshape(-1, 0); m.reshape(abs(i), -1)", checked=True),
    *once("{a[::-1]|m[::-1, ::-1]}.reshape(2, -1); m[{::-1|:, 1:}].reshape(-1); np.reshape(m, shape=(1, -1))"),
    *once("t[..., ::2].reshape(len(t) * t.shape[1], t[..., ::2].shape[2]); m.T.reshape(m.T.shape)"),
    *once("np.ravel({a|m|m.T|a[::2]|m[1:]|m[:, 1:]|x}); m.{ravel|flatten|transpose}(); a.flatten(); t.{T|mT}"),
    *once("np.transpose(t{|, (1, 0, 2)|, axes=(-1, 0, 1)}); t.transpose(2, 0, 1); np.swapaxes(t, 0, -1)"),
    *once("m.swapaxes(0, 1); np.expand_dims(m, {0|1|-1}); np.squeeze(m, 0); m[:, None].squeeze(1)"),
    *once("np.atleast_{1|2}d({x|a|m}); np.broadcast_to({a|x|c|m}, {m.shape|a.shape}); np.flip(t{|, 1|, (0, 2)})"),
    *once("np.flip{ud|lr}(m); np.roll({a|m}, i); np.roll(m, i, axis={0|-1}); np.diagonal(m{|, i}); m.diagonal()"),
    *once("np.lib.stride_tricks.sliding_window_view(a, {i|2}); np.roll(a, np.uint8(1))"),
    *once("np.take(a, {(0,)|a > 0}); np.column_stack((t, t)); np.diff(a, 0, prepend=x)", checked=True),
    *once(
        "sorted(m.tolist()); sorted([(x, y), (y, x)]); list(a) in m.tolist(); np.reshape(m, m.T.shape, 'F');"
        "np.linspace(0, a, len(a)); np.logspace(0, 1, len(a), base=a); np.fill_diagonal(t[:1, :1, :1], x);"
        "t[:, j * 0, ..., j * 0]",
        refused="float32",
    ),
    *few("np.take({a|m}, {i|j}); np.take(m, j, axis={1|-1|2}); a.take([0, 0]); a[j]; m[:, j]; a[i]", checked=True),
    *cases("np.roll(a, 2); a[a != b]; np.concatenate((a, {c|u|h})); np.append(a, {1|0.5}); np.pad(a, 1)"),
    *few("np.concatenate((m, w), {0|1|None}); np.concatenate((m, s), axis=1); np.append(m, w{|, axis=0})"),
    *few("np.stack((a, {b|c|f}){|, axis=-1}); np.{hstack|vstack|column_stack}(({a, b|m, w|x, y|a, c}))"),
    *few("np.{tile|repeat}({a|x}, i); m.repeat(2); np.pad(a, {i|(1, i)|0}{|, 'edge'|, constant_values=2.5})"),
    *few("np.delete({a|m}, {i|j}); np.delete(a, {a > b|[0]|c > 0})"),
]

REDUCTIONS = [
    *cases("np.{|nan}{sum|prod|mean|var|std}(a); np.average(a{|, weights=b})", inexact=True),
    *cases("np.{|nan}{min|max|argmin|argmax}(a); np.ptp(a)", refused=COMPLEX, lenient="bool"),
    *cases("np.{any|all|count_nonzero}(a)"),
    *once("np.{|nan}{sum|prod|mean|var|std|min|max|argmin|argmax}(m, axis=-1, keepdims=True)", inexact=True),
    *few("np.{any|all|count_nonzero|ptp}(m, axis=0, keepdims=True); np.{sum|max}(t, {(0, 2)|1|3})", inexact=True),
    *few("np.{|nan}{sum|prod|mean|var|std}(a, dtype=np.{float64|float16})", inexact=True),
    *cases("np.{|nan}{sum|prod}(a, dtype={np.int8|np.uint64|bool})", "bool int8 uint8 int64"),
    *cases("np.{|nan}{mean|var}(a, dtype={np.int8|np.uint16|bool})", "int8 uint8 int64", skip=EMPTY),
    *cases("np.{|nan}std(a, dtype=np.uint8)", "bool int8 uint8 int64", skip=EMPTY),
    *few("np.{|nan}{var|std}(a, ddof={1|i}); np.{|nan}{min|max}(a, initial=1); np.{amin|amax}(m)", inexact=True),
    *once("m.{sum|prod|mean|var|std|min|max|argmin|argmax|any|all}()", inexact=True),
    *few("np.average(m, {0|1|None}, {w|w.T|a}); np.average(m, 1)", inexact=True, skip=("all empty",)),
    *few("np.average(a, weights={u|f|c})", inexact=True),
]

SCANS = [
    *cases("np.{|nan}cum{sum|prod}(a); np.trapezoid(a{|, b}); np.{convolve|correlate}(a, c)", inexact=True),
    *cases("np.diff(a)"),
    *cases("np.{ediff1d|gradient}(a)", lenient="bool", inexact=True),
    *few("np.{|nan}cum{sum|prod}(m, {axis=0|dtype=np.float64|axis=1, out=w}); m.cum{sum|prod}()"),
    *cases("np.cum{sum|prod}(a, dtype={np.int8|bool})", "bool uint8 int64"),
    *few("np.diff(a, {0|2|i}); np.diff(m, axis={0|2}); np.diff(a, {prepend|append}={0|x|c}); np.ediff1d(m)"),
    *few("np.gradient(a, {2|0.3|x}); np.trapezoid({a|m}, {dx=0.3|dx=2|x=f|x=c}); np.trapezoid(m, w)", inexact=True),
    *few("np.{convolve|correlate}(a, {c|u}, mode={'full'|'same'|'valid'})", inexact=True),
]

quantiles = partial(cases, checked=True, inexact=True, lenient="bool")
ORDER = [
    *cases("np.sort(a); np.argsort(a, kind='stable'); np.partition(a, 1)[1:2]; a[np.argpartition(a, 0)[:1]]"),
    *cases("np.unique(a)", inexact=True),
    *few("np.unique(a, return_index=True, return_inverse=True, return_counts=True)"),
    *cases("np.{|nan}median(a)", inexact=True),
    *once("np.sort(m, {0|None}, 'stable'); np.{sort|argsort}(m, -1, stable=True); m.argsort(None, 'stable')"),
    *once("m.sort(0, 'stable'); a.sort(stable=True); np.unique(m, return_{inverse|counts}=True)"),
    *once("np.partition(a, i)[i:][:1]; np.partition(m, (0, 1), axis=0)[:2]; a[a.argpartition(i, axis=0)[i:][:1]]"),
    *once("(m.partition(0, axis=1), m[:, :1].copy(), m.sort()); np.{|nan}median(m, {0|None}, keepdims=True)"),
    *quantiles("np.{|nan}quantile(a, 0.3); np.percentile(a, [25, 50])"),
    *quantiles("np.quantile(a, {0.5|np.float32(0.2)}, method={'lower'|'higher'|'nearest'|'midpoint'})", "float32"),
    *quantiles("np.quantile(a, {i|[0, 1]|np.float32(0.2)}); np.percentile(a, {i * 30|np.float32(20)})", "int8 float32"),
    *quantiles("np.quantile(m, [0.2, 0.7], {0|1|None}, keepdims={True|False})", "float32", skip=EMPTY),
    *quantiles("np.quantile(a, h); np.percentile(a, u)", "int8 float32", skip=EMPTY),
    *quantiles("np.{|nan}{quantile|percentile}(m, 0.4, axis=1, method='lower', keepdims=True)", "float32"),
]

SEARCHING = [
    *cases("np.searchsorted(np.sort(a), {b|f, side='right'}); np.{nonzero|flatnonzero|argwhere}(m)"),
    *cases("np.digitize(b, np.sort(a){|[::-1], right=True}); np.isin(a, {b|f}); np.extract(a, b)"),
    *cases("np.digitize(b, a)", checked=True, skip=("nan",)),
    *cases("np.interp(a, np.arange(len(b)) - 1, b); np.interp(b, np.unique(a), f[: len(np.unique(a))])", skip=EMPTY),
    *few("np.sort(a).searchsorted({x|m|0.3|300}); a.nonzero(); np.isin({m|x}, [1, 2]); np.extract(m > 0, w)"),
    *few("np.digitize({x|m}, {[0, 1.5]|[0, 2, 1]}); np.interp({x|m}, [0, 1], c, left=-1, right=9)"),
    *few("np.extract({a|c} > 0, {c|a}); np.interp(x, c[:0], c[:0])", checked=True),
]

products = partial(cases, inexact=True)
factorizations = partial(cases, inexact=True, lenient="float16")
MATRICES = [
    *products(
        "a @ b; m @ s; np.{dot|vdot|vecdot|inner|outer}(a, b); np.trace(m); np.linalg.norm(a{|, 1|, np.inf|, 3})"
    ),
    *products("m @ {a|w|w.T}; a @ {c|s|f}; t @ {a|s}; np.{dot|inner}({m|t|x}, {a|s|2}); m.dot(a)", "int8 float32"),
    *products("np.{matmul|dot}(m, s, out=w); np.vecdot(m, {a|u}); np.{outer|vdot}(m, w); m.trace(i)", "int8 float32"),
    *products("np.cross({a[:3], b|m[:, :3], u}[:3])", lenient="bool", skip=("all missing",)),
    *products("np.linalg.{matmul|vecdot|outer|cross}(a[:3], b[:3])", "float32"),
    *products("np.{cov|corrcoef}({m|a})", skip=("single", "huge", "both", "all empty")),
    *few("np.cov({a, b|m, w|m, rowvar=False|m, bias=True|m, ddof=i})", skip=("single",)),
    *few("np.corrcoef({a, b|m, rowvar=False})", skip=("single",)),
    *products(
        "np.linalg.norm(a, {0|2|-1|-np.inf|0.5}); np.linalg.norm(m, {None|'fro'|1|-1|np.inf|-np.inf})", "float32"
    ),
    *products("np.linalg.norm(m, {None|1|3}, axis=0, keepdims=True); np.linalg.norm(t{|, axis=(0, 1)|, 1})", "int8"),
    *factorizations("np.linalg.{inv|det|slogdet|cholesky}(s); np.linalg.solve(s, a)", skip=EXTREME),
    *factorizations("np.linalg.{det|slogdet|cholesky}(np.diag(a))", "int8 uint64 float32 float64"),
    *factorizations("np.linalg.cholesky(s @ s.conj().T + np.eye(len(s)))", "int8 float32 complex128", skip=EXTREME),
    *few("np.linalg.{inv|det|cholesky}(m); np.linalg.solve(s, {m.T|c|f})", skip=EXTREME),
]

# These are long to lower, so each has few dtypes. test_fourier.py has the lengths, and test_fits.py the hard matrices.
NOT_FINITE = ("nan", "infinite", "all missing")
transforms = partial(cases, inexact=True, skip=(*NOT_FINITE, "huge"))
SPECTRA = [
    *transforms("np.fft.fft(m, i, 0, 'ortho')", "float32"),
    *transforms("np.fft.ifft(m, n=i, axis=-1, norm='forward')", "int64"),
    *transforms("np.fft.rfft(m, i, 0, 'forward')", "float16 complex128"),
    *cases("np.fft.irfft(m.T, i, 0, 'ortho')", "complex64", inexact=True, skip=(*NOT_FINITE, "huge", *EMPTY)),
    *once("np.fft.{fftfreq|rfftfreq}({i|5, d=np.float32(0.3)})", checked=True),
    *once("np.fft.{fftshift|ifftshift}({m|t, axes=(0, -1)}); np.fft.fftshift(m, 1)"),
    *once("np.{hanning|hamming|blackman|bartlett}(i); np.kaiser({i, 8.6|len(a), i})", inexact=True),
]

# The signs of eigenvectors and singular vectors are free, so these compare what they rebuild.
rebuilt = partial(factorizations, skip=EXTREME)
FAINT = ("both", "all missing")  # where LAPACK loses small values beside large ones, or overlooks a NaN
FITS = [
    *rebuilt("np.linalg.qr({m|m.T, 'complete'|m, mode='r'})", "int64 complex64"),
    *rebuilt("(lambda w, v: (v * w) @ v.conj().T)(*np.linalg.eigh(s, 'U'))", "int64 complex64"),
    *rebuilt("(lambda r: (r.U * r.S) @ r.Vh)(np.linalg.svd(m.T, full_matrices=False))", "complex64"),
    *rebuilt("(lambda u, _, v: (u @ u.T, v @ v.T))(*np.linalg.svd(m))", "int64"),
    *products("np.linalg.svd(m, compute_uv=False); np.linalg.eigvalsh({m|s, UPLO='U'})", "float64", skip=FAINT),
    *products("np.linalg.pinv(m{|, 0.4|, rtol=0.4}); np.linalg.lstsq({m, w|m.T, a, 0.4})", "complex64", skip=EXTREME),
    *products("np.polyfit(a, m.T, i, rcond=1e-3, full=True)", "int64", skip=EXTREME[1:]),
    *products("np.polyfit(a, h, 1, w=f, cov={True|'unscaled'})", "float64", skip=(*EXTREME, "single")),
]

COUNTS = [
    *cases("np.histogram(a{|, 4, (-1, 2.5)})", "bool uint8 float16 float32 float64 complex128", refused=COMPLEX),
    *cases("np.histogram(a, np.sort(c))", "int64 float64", skip=("nan", "all missing")),
    *once("np.histogram(m, {i|[0, 1, 1, 2.5]|[1, 0]|3, range=(i, 2)})"),
    *once("np.histogram(a, 3, (0, 3), weights={b|u|c}); np.histogram(a, [0, 1, 3], density=True)", inexact=True),
    *cases("np.bincount(a{|, minlength=i})", "bool int8 uint8"),
    *cases("np.bincount(a, {f|c})", "int8", skip=EMPTY),
]

GROUPS = {name: value for name, value in vars().items() if name.isupper() and isinstance(value, list)}
