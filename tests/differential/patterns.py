"""What random kernels are made of. To test a new feature, add a pattern.

A pattern has up to three parts, split by `|`: before a loop over `i`, in its body, and after it. `;` starts a new line,
and `>` indents it. A pattern with one part is no loop's body, and stands by itself.

    {a} {b}   a small float that depends on i        _name     a variable of this pattern alone
    {raw}     an element of an input                 ONE_f8    an output of one element, and its dtype
    {j}       a small integer                        ROW_f4    an output of n elements
    {label}   an index into BINS                     BINS_f8   an output of twelve elements
    {test}    a condition                            COL_f8    an output of m elements; GRID_f8 has m by m
                                                     TURNED_f8 an output of n by m
    {seed}    a small float known before the loop    {row}     a whole array of n small floats
    {large}   any float known before the loop

Small floats have so few bits that their float64 sums, and the float32 sums of {raw}, are exact in any order. After `=>`
stands what later loops may use. `+ 0.0` clears the sign of a zero where regrouping, or NumPy, leaves it open.
"""

from tests.differential.grammar import Floats, Integers

MAPS = [
    "| ROW_f4[i] = {a} | => row ROW_f4",
    "| ROW_f8[i] = {a} + {b} | => row ROW_f8",
    "| ROW_f4[i] = {a} / {large} |",
    "| ROW_f4[i] = {a} - {large}; ROW_f4[i] /= 3 |",
    "| ROW_f4[n - 1 - i] = {a} | => row ROW_f4",
    "| ROW_f4[i - 1] = {a} | => row ROW_f4",
    "| ROW_f4[-1 - i] += {a} | => row ROW_f4",
    "| if {test}:; > ROW_f4[i] = {a} | => row ROW_f4",
    "| if {test}:; > _v = {a}; else:; > _v = {b}; ROW_f4[i] = _v | => row ROW_f4",
    "| ROW_i4[i] = {j} * i * i * 99991 |",
    "| ROW_i8[i] = i // ({j} - 3) + i % ({j} - 2) |",
    "| ROW_b1[i] = {test} |",
    "_t = np.zeros(n) | _t[i] += {a} | => row _t",
    "_t = np.zeros(n, np.float32) | if {test}:; > _t[i] = {a} | => row _t",
    "| _s = 0.0; for _j in range(min(w, n)):; > _s += x[i - _j] * y[_j]; ROW_f8[i] = _s |",
    "| _s = {a}; for _j in range(i, min(n, i + {label})):; > _s = max(_s, y[_j]); ROW_f4[i] = _s | => row ROW_f4",
]

FOLDS = [
    "_s = {seed} | _s += {a} | ONE_f8[0] = _s => large _s",
    "_s = -0.0 | _s = {a} + _s | ONE_f8[0] = _s => large _s",
    "_s = np.float32(0) | _s -= {raw} | ONE_f4[0] = _s => large _s",
    "_s = 0.0 | _s += {a}; _s -= {b} | ONE_f8[0] += _s => large _s",
    "_s = 0.0; _c = 0 | if {test}:; > _s += {a}; > _c += 1 | ONE_f8[0] = _s / _c => large _c",
    "_s = 0.0 | if {test}:; > _s += {a}; else:; > _s -= {b} | ONE_f8[0] = _s => large _s",
    "| ONE_f4[0] += {raw} | => large ONE_f4[0]",
    "ONE_f8[0] = {seed} | if {test}:; > ONE_f8[0] -= {a} | => large ONE_f8[0]",
    "| ONE_i4[0] += {j} * 99999989 |",
    "_p = 2.0 | _p *= -1.0 if {test} else 1.0 | ONE_f8[0] = _p => seed _p",
    "_p = 3 | _p *= 2 * {j} + 1 | ONE_i8[0] = _p",
    "_u = -1; _v = 64; _z = 5 | _u &= ~{j}; _v |= {j}; _z ^= {j} * i | ONE_i8[0] = _u + 1000 * _v + 1000000 * _z",
    "_m = {seed} | _m = max(_m, {a}) | ONE_f8[0] = _m => seed _m",
    "_m = {seed} | _m = min({a}, _m) | ONE_f8[0] = _m => seed _m",
    "_m = {seed} | _m = max({a}, _m) | ONE_f8[0] = _m => seed _m",
    "_m = -np.inf | _m = np.maximum(_m, {a}) | ONE_f8[0] = _m + 0.0",
    "_m = np.inf | if {a} < _m:; > _m = {a} | ONE_f8[0] = _m => seed _m",
    "_m = {seed} | if {test} and {a} >= _m:; > _m = {a} | ONE_f8[0] = _m => seed _m",
    "_m = {seed} | _m = {a} if _m > {a} else _m | ONE_f8[0] = _m => seed _m",
    "| ONE_f4[0] = max(ONE_f4[0], {raw}) | => seed ONE_f4[0]",
    "_m = 99 | _m = min(_m, {j}) | ONE_i8[0] = _m => seed _m",
    "_m = {seed}; _at = -1 | if {a} > _m:; > _m = {a}; > _at = i | ONE_i8[0] = _at; ONE_f8[0] = _m => large _at",
    "_m = np.inf; _at = -1 | if {a} <= _m:; > _at, _m = i, {a} | ONE_i8[0] = _at => seed _m",
    "_m = -np.inf; _v = 0.0 | if {a} > _m:; > _m = {a}; > _v = {b} | ONE_f8[0] = _v => seed _v",
    "_at = 0 | if x[i] > x[_at]:; > _at = i | ONE_i8[0] = _at",
    "_c = 0 | _c += {test} | ONE_i8[0] = _c => large _c",
    "_any = False | if {test}:; > _any = True | ONE_b1[0] = _any",
    "_all = True | _all = _all and {test} | ONE_b1[0] = _all",
    "_v = {seed} | if {test}:; > _v = {a} | ONE_f8[0] = _v => seed _v",
    "_v = 7.0 | _v = {a} | ONE_f8[0] = _v => seed _v",
    "| if {test}:; > ONE_i8[0] = i |",
]

SCANS = [
    "_s = {seed} | _s += {a}; ROW_f8[i] = _s | ONE_f8[0] = _s => large _s",
    "_s = np.float32(0) | ROW_f4[i] = _s; _s += {raw} |",
    "_c = 0 | if {test}:; > _c += 1; ROW_i8[i] = _c | => large _c",
    "_p = 1 | _p *= 2 * {j} + 1; ROW_i8[i] = _p |",
    "_m = {seed} | _m = max(_m, {a}); ROW_f4[i] = _m | => row ROW_f4",
    "_m = np.inf | _m = min({a}, _m); ROW_f4[i] = _m | => row ROW_f4",
    "_m = -np.inf; _at = -1 | if {a} > _m:; > _m = {a}; > _at = i; ROW_i8[i] = _at |",
    "_v = np.nan | if not np.isnan({a}):; > _v = {a}; ROW_f4[i] = _v | => row ROW_f4",
    "_v = {seed} | ROW_f4[i] = {b} - _v; _v = {a} | => row ROW_f4",
    "_s = 0.0 | _s += x[i]; if i >= w:; > _s -= x[i - w]; ROW_f4[i] = _s / min(i + 1, w) |",
    "_s = {seed} | _s = -1.0 * _s + {a}; ROW_f8[i] = _s + 0.0 |",
    "_s = {seed} | _s = ({j} % 3 - 1.0) * _s + {a}; ROW_f8[i] = _s + 0.0 | ONE_f8[0] = _s + 0.0",
    "_s = 0.0; _d = 1.0 - w % 3 | _s = {a} + _s * _d | ONE_f8[0] = _s + 0.0",
    "_s = 0.0 | if {test}:; > _s = 0.0; _s += {a}; ROW_f8[i] = _s + 0.0 |",
    "_s = 0.0; _u = 0.0 | _s += {raw}; _u += _s; ROW_f8[i] = _u |",
    "_s = 0.0; _m = 0.0; _d = 0.0 | _s += {raw}; _m = max(_m, _s); _d = max(_d, _m - _s) | ONE_f8[0] = _d + 0.0",
    "_c = 0; _u = 0; _v = 0 | _c += {test}; _u += _c * {j}; _v = max(_v, _u % 1000); ROW_i8[i] = _v |",
    "_u = 1; _v = w | _u, _v = _u * {j} + _v, _u - {j}; ROW_i8[i] = _v | ONE_i8[0] = _u",
    "_u = 0.0; _v = 1.0 | _t = {raw} - _v; _v = _u; _u = _t; ROW_f8[i] = _t + 0.0 | ONE_f8[0] = _v + 0.0",
    "_u = 0.0; _v = 1.0 | if {test}:; > _u, _v = {raw} - _v, _u; ROW_f8[i] = _u + 0.0 |",
    "_z = np.zeros(3) | _t = {raw} + _z[2]; for _j in range(2):; > _z[2 - _j] = _z[1 - _j]; _z[0] = _t"
    "; ROW_f8[i] = _t + 0.0 |",
    "_s = 0.0; _m = 0.0 | _s = max(0.0, _s + {a}); _m = max(_m, _s) | ONE_f8[0] = _m + 0.0",
    "_s = {seed} | _s += {a}; if _s < 0:; > _s = 0.0; _s = min(_s, 4.0); ROW_f8[i] = _s + 0.0 |",
    "_s = 0.0 | if _s > 0:; > _s += x[i]; else:; > _s = x[i]; ROW_f8[i] = _s + 0.0 |",
    "_s = w | _s = min(max(_s + {j} - 6, -w), 30); if {test}:; > _s = {j}; ROW_i8[i] = _s | ONE_i8[0] = _s",
    "_s = 0 | _s = max(0, _s + ({j} - 6) * 1537228672809129301) | ONE_i8[0] = _s",
]

GROUPS = [
    "| BINS_f8[{label}] += {a} | => large BINS_f8[3]",
    "BINS_f4[:] = 0 | if {test}:; > BINS_f4[{label}] += {raw} |",
    "| BINS_i8[{label}] += 1 | => large BINS_i8[-1]",
    "| BINS_i4[{label} - 12] -= {j} |",
    "BINS_f4[:] = -np.inf | BINS_f4[{label}] = max(BINS_f4[{label}], {raw}) | => seed BINS_f4[5]",
    "| if {a} < BINS_f8[{label}]:; > BINS_f8[{label}] = {a} |",
    "| if -2 <= x[i] < 1:; > BINS_i8[int((x[i] + 2) * 4)] += 1 |",
    "_s = np.zeros(12); _c = np.zeros(12, np.int64) | _s[{label}] += {a}; _c[{label}] += 1 | BINS_f8[:] = _s / _c",
    "| BINS_i1[{label}] += 37 * {j} |",
    "| BINS_u2[{label}] -= {j} |",
    "| BINS_i8[{label}] += ({j} - 6) * 1537228672809129301 |",
    "| BINS_i8[{label}] += 3 if {test} else -2 | => large BINS_i8[2]",
    "| BINS_i8[{label}] = min(BINS_i8[{label}], {j} - i) |",
    "| _v = np.uint32({j} * i * 99999989); if {test} and _v > BINS_u4[{label}]:; > BINS_u4[{label}] = _v |",
    "| _v = np.int8({j} * i); BINS_i1[{label}] = max(_v, BINS_i1[{label}]) |",
    "| BINS_i4[{label}] ^= i; BINS_i8[{label}] |= 1 << 5 * {j}; BINS_i2[{label}] &= ~{j} |",
    "| if {test}:; > BINS_b1[{label}] = True |",
    "| if {test}:; > BINS_i8[{label}] = -3 |",
    "| if {test}:; > BINS_f4[{label}] += 1; else:; > BINS_f4[0] += 2 | => large BINS_f4[0]",
    "_t = np.zeros(6000) | _t[{label} * 500] += 1 | BINS_f8[:] = _t[::500]",
    "| if {a} < -2:; > BINS_i4[0] += 1; elif {a} > 2:; > BINS_i4[-1] += 1; else:; > BINS_i4[{label}] += 1 |",
    "| BINS_f8[{label}] += {a}; BINS_f8[{label} - 1] -= {b} |",
    "_t = np.zeros((12, 300), np.int32) | _t[{label}, i % 300] += {j} | BINS_i8[:] = _t[:, 0] + _t[:, 7] - _t[:, -1]",
    "_t = np.zeros(12_000, np.int64) | _t[{label} * 1000] += 1 | BINS_i8[:] = _t[::1000]",
    "| ROW_i4[({label} * 7919) % n] += 1 |",
    "for _r in range(m):; > for _c in range(n):; >> if grid[_r, _c] > 0:; >>> BINS_i4[k[_c]] += _r",
    "for _c in range(n):; > for _r in range(2):; >> BINS_i8[k[_c] - _r] += 1",
    "for _r in range(m):; > for _c in range(n):; >> GRID_i4[_r, k[_c] % m] += grid[_r, _c] > 0",
    # These only look like group-bys.
    "| BINS_i4[{label}] = 1; BINS_i4[{label} - 1] = 2 |",
    "| BINS_i4[{label}] += 1; BINS_i4[{label} - 1] ^= 3 |",
    "| BINS_i8[{label}] += BINS_i8[{label} - 1] + 1 |",
    "| if BINS_i4[{label}] < 5:; > BINS_i4[{label}] += {j} |",
    "| BINS_i1[{label}] = max(BINS_i1[{label}], {j} * i) |",
    "| BINS_i4[{label}] += 0.75 * {j} - 2 |",
]

# Values that follow from the counter or from the iteration before, and stores at a count.
CARRIED = [
    "_j = 0 | if _j < n:; > ROW_f4[_j] = {a}; _j += 2 | ONE_i8[0] = _j => row ROW_f4",
    "_j = n | _j -= 1; ROW_f4[_j] = {a} | => row ROW_f4",
    "_j = -w | ROW_i8[i] = _j; _j += w; _j -= 1 | ONE_i8[0] = _j",
    "_j = 0 | ROW_i8[i] = _j; _j += 1; if {test}:; > _j += 1 |",
    "_j = 0; for _r in range(n // 4):; > for _q in range(4):; >> ROW_f4[_j] = x[_r] + _q; >> _j += 1",
    "_u = 0.5; _v = {seed} | ROW_f8[i] = _u - _v; _v = _u; _u = {a} | ONE_f8[0] = _v",
    "_v = 1.0 | ROW_f8[i] = _v; if {test}:; > _v = {a}; else:; > _v = {b} |",
    "_v = 1.0 | ROW_f8[i] += _v; _v = ROW_f8[i] * 0 + {raw} |",
    "_first = True; _s = 0.0 | _s = {raw} if _first else _s + {raw}; _first = False; ROW_f8[i] = _s + 0.0 |",
    "_at = 0 | if abs(y[i]) >= abs(y[_at]):; > _at = i | ONE_i8[0] = _at",
    "_at = -1 | if {test} and x[i] < x[_at]:; > _at = i; ROW_f4[i] = y[_at] |",
    "_at = 0 | ROW_f4[i] = {raw}; if ROW_f4[i] > ROW_f4[_at]:; > _at = i | ONE_i8[0] = _at",
    "_s = 0.0 | ROW_f4[i] = {raw}; _s += ROW_f4[i]; ROW_f8[i] = _s |",
    "_c = 0 | if {test}:; > ROW_f4[_c] = {a}; > _c += 1 | ONE_i8[0] = _c => row ROW_f4",
    "_c = -1 | if {test}:; > _c += 1; > ROW_i4[_c] = i; > ROW_f4[_c] = {a} | ONE_i8[0] = _c",
    "_c = 0 | if {test}:; > if _c < 12:; >> BINS_f8[_c] = {a}; > _c += 1 | ONE_i8[0] = _c",
    "_c = 0 | if {test}:; > BINS_i8[_c] = i; > _c += 1; > if _c == 12:; >> break | ONE_i8[0] = _c",
    "_c = 0 | if {test}:; > ROW_f4[_c] = {a}; > _c += 1; elif {raw} > 2:; > ROW_f4[_c] = 9; > _c += 1 |",
    "_c = -min(n, w) | if {test}:; > ROW_f4[_c] = {a}; > _c += 1 |",
    "_c = 0 | ROW_f4[_c] = {a}; _c += {test} |",
    "_c = 0 | ROW_f4[_c] = {a}; if {test}:; > _c += 1 |",
    "_c = 0 | if {test} and _c + 1 < n:; > ROW_f4[_c] = {a}; > ROW_f4[_c + 1] = 7; > _c += 1 |",
    "_c = 0 | if {test}:; > ROW_f4[_c] = {a}; > _c += 1; elif _c > 0 and {j} > 9:; > _c -= 1 |",
    "_c = 0 | if {test} and _c < 12:; > BINS_f8[_c] = {a}; > _c += 1 | ONE_i8[0] = _c",
    "_c = w - 4 | if _c < 5:; > if {test}:; >> _c += 1; >> BINS_i8[_c] = i | ONE_i8[0] = _c",
    "_c = 0 | if _c < w and {test}:; > _c += 1; > ROW_i8[i] = _c | ONE_i8[0] = _c",
    "_c = 0 | if {test} and _c < i // 4:; > ROW_f4[_c] = {a}; > _c += 1 | ONE_i8[0] = _c",
    "_at = -1 | if {test} and _at == -1:; > _at = i - 3 | ONE_i8[0] = _at",
    "_done = w > 9; _v = 0.5 | if not _done:; > if {test}:; >> _done = True; >> _v = {a} | ONE_f8[0] = _v",
    "_v = -1.0 | if _v < 2:; > _v = {a}; > ROW_i8[i] = 7; ROW_f8[i] = _v |",
    "_at = -1 | if _at < 0 and {test}:; > _at = i; if {j} > 9:; > _at = -1 | ONE_i8[0] = _at",
]

# Iterations that meet in an array at a fixed distance.
DISTANCES = [
    "ROW_f4[:] = y; for _i in range(n - 1):; > ROW_f4[_i] = ROW_f4[_i + 1] + x[_i] => row ROW_f4",
    "ROW_f4[:] = x; for _i in range(n - 1, 0, -1):; > ROW_f4[_i] -= ROW_f4[_i - 1] => row ROW_f4",
    "ROW_f4[:] = x; for _i in range(n - w):; > if y[_i] > 0:; >> ROW_f4[_i] = ROW_f4[_i + w] => row ROW_f4",
    "ROW_f4[:] = x; for _i in range(1, n - 1):; > ROW_f4[_i] = ROW_f4[_i + 1] - ROW_f4[_i - 1] + 0.0",
    "for _i in range(1, n - 1):; > ROW_f8[_i] = ROW_f4[_i - 1] + x[_i]; > ROW_f4[_i] = ROW_f8[_i + 1] * y[_i]",
    "for _i in range(1, n):; > ROW_i8[_i] = ROW_i4[_i - 1] + k[_i]; > ROW_i4[_i] = ROW_i8[_i - 1] // 2",
    "_s = 0; for _i in range(2, n):; > ROW_i8[_i] = ROW_i4[_i - 2] + _s; > _s += k[_i]; > if k[_i] > 3:"
    "; >> ROW_i4[_i] = _s; ONE_i8[0] = _s",
    "for _i in range(4, n):; > ROW_f8[_i] = ROW_f8[_i - 4] + x[_i]; ROW_f8[:] += 0.0",
    "for _i in range(3, n):; > ROW_i8[_i] = ROW_i8[_i - 3] * 3 - ROW_i8[_i - 1] + k[_i]",
    "for _i in range(9, n):; > ROW_f4[_i] = max(ROW_f4[_i - 9], x[_i]) - y[_i]",
    "for _i in range(w, n):; > ROW_i8[_i] = ROW_i8[_i - w] + k[_i]",
    "for _i in range(w - 3, n):; > if n > 3:; >> ROW_f8[_i] = ROW_f8[_i - 1] + x[_i]; ROW_f8[:] += 0.0",
    "for _i in range(w, n):; > ROW_f8[_i] = ROW_f8[_i - 1] + x[_i] - x[_i - w]; ROW_f8[:] += 0.0",
    "for _i in range(n // 20):; > ROW_f4[_i * (w - 2)] += x[_i] => row ROW_f4",
    "for _i in range(n - 20):; > ROW_f4[_i + w - 4] = x[_i]; > ROW_f4[_i + w - 4] += 1 => row ROW_f4",
    "| if i >= w:; > ROW_i8[i] = ROW_i8[i - w] + {j} |",
]

EXITS = [
    "_at = -1 | if {test} and x[i] > 2:; > _at = i; > break | ONE_i8[0] = _at => large _at",
    "_s = 0.0 | if {a} > 2.5:; > break; _s += {b} | ONE_f8[0] = _s => large _s",
    "_s = 0.0 | _s += {b}; ROW_f4[i] = {a}; if y[i] == -3:; > break | ONE_f8[0] = _s",
    "_c = 0 | _c += {test}; if _c > 3 * w:; > ONE_i8[0] = i; > break | ONE_i4[0] = _c",
    "_m = -9.0 | if x[i] < _m - 5:; > break; _m = max(_m, x[i]) | ONE_f8[0] = _m",
    "_s = 0.0 | _s += {a}; if _s > 9:; > break | ONE_f8[0] = _s",
    "| ROW_f4[i] = {a}; if ROW_f4[i] > 2.5:; > break |",
    "| if ROW_f4[i - 1] > 2.5:; > break; ROW_f4[i] = {a} |",
    "| if k[i] == 11 and i > w:; > break; ROW_f8[i] = BINS_f8[k[i] + (i > w)] |",
    "_at = n - 1; while _at >= 0 and not x[_at] > 2.5:; > _at -= 1; ONE_i8[0] = _at => large _at",
    "_i = 0; _c = 0; while _i < n and _c < w:; > _c += y[_i] > 1; > _i += 1; ONE_i8[0] = _i; ONE_i4[0] = _c",
    "_i = w; while _i + 1 < n:; > ROW_f4[_i] = x[_i + 1]; > _i += 3; ONE_i8[0] = _i => row ROW_f4",
    "_i = 0; _j = n - 1; while _i < _j and x[_i] + x[_j] != 5:; > _i += 1; > _j -= 1; ONE_i8[0] = _i * _j",
    "_i = -1; while _i != n - 1:; > _i += 1; > if k[_i] < 3:; >> continue; > ONE_i8[0] += k[_i]",
    "_i = 0; while _i < n:; > ONE_i8[0] += _i; > _i += 1 + k[_i] % 2",
    "if n > 0:; > ROW_f4[:] = x; > ROW_f4[-1] = 99; > _i = 0; > while not ROW_f4[_i] > 2.5:; >> _i += 1"
    "; > ONE_i8[0] = _i",
    "for _i in range(n):; > if x[_i] == 3:; >> break; else:; > _i = -5; ONE_i8[0] = _i",
    "for _r in range(m):; > for _c in range(n):; >> if grid[_r, _c] == 3:; >>> ONE_i8[0] = _r * n + _c; >>> return",
    "| assert not (x[i] == 3 and w > 14); ROW_f4[i] = {a} | => row ROW_f4",
    "_s = 0.0 | if y[i] < -2.5 and w > 14:; > raise ValueError(i); _s += {a} | ONE_f8[0] = _s => large _s",
    "_c = 0 | _c += {test}; if _c > 40 * w:; > raise ValueError(i, _c); if x[i] == 3 and w > 17:"
    "; > raise KeyError(i) | ONE_i8[0] = _c",
    "| for _j in range(7):; > if _j > i:; >> break; > ROW_f8[i] += x[i - _j] |",
    "| if i >= 5 * w:; > break; ROW_f4[i] = {a} |",
    "| for _j in range(i, min(n, i + 40)):; > if y[_j] > y[i]:; >> ROW_i8[i] = _j; >> break |",
    "| ROW_f8[i] = checked({a}, 3 * w) |",
    "| if {test}:; > continue |",
    "_at = -1 | if x[i] == 3:; > _at = i; > break | ONE_i8[0] = _at => large _at",
    "| if y[i] < -2.5:; > ONE_i8[0] = i; > return |",
    "_at = -1 | if {test} and i > w:; > _at = i; > break | ONE_i8[0] = _at",
    "_c = 0; while _c < n and not x[_c] > 2:; > _c += 1; ONE_i8[0] = _c => large _c",
    "| _c = {j}; while _c > 2:; > _c //= 2; ROW_i8[i] = _c |",
    "if {large} > 1:; > return",
    "if np.isnan({row}).any():; > ONE_f8[0] = np.nan; > return",
]

ARRAYS = [
    "ROW_f4[:] = {row} - y => row ROW_f4",
    "ROW_f4[:] = {row}[::-1] => row ROW_f4",
    "ROW_f8[:] = np.where({row} > {large}, x, y) => row ROW_f8",
    "ROW_f4[:] = {row}; ROW_f4[1:] = ROW_f4[:-1] + x[1:] => row ROW_f4",
    "ROW_f4[1:] = x[1:] - y[:-1] => row ROW_f4",
    "ROW_f4[:] = np.cumsum(x) + 0.0",
    "_s = (x * y).sum() + 0.0; ONE_f8[0] = _s => large _s",
    "ONE_i8[0] = np.count_nonzero({row} > {large})",
    "ONE_f8[0] = total({row}) => large ONE_f8[0]",
    "ONE_f8[0] += 1; ONE_f8[0] *= {seed}",
    "ROW_f4[:] = x; ROW_f4[ROW_f4 < {seed}] = 2 => row ROW_f4",
    "ROW_f4[:] = y; ROW_f4[::2] += x[::2] => row ROW_f4",
    "_t = np.abs({row}) + 1; ROW_f8[:] = _t / _t.sum() => row _t",
    "ROW_f4[:] = x; _t = ROW_f4 * y; ONE_f8[0] = _t.sum() + 0.0; ROW_f4[:] = _t[::-1]",
    "_t = x - y; ROW_f4[:] = _t[::-1] - _t => row _t",
    "_t = x[x > 0]; ROW_f4[: len(_t)] = _t; ONE_i8[0] = len(_t) => row ROW_f4",
    "if n > 0:; > ONE_f8[0] = {row}.max() + 0.0; > ONE_i8[0] = np.argmin({row})",
    "ONE_f8[0] = np.nansum({row}) + 0.0; ONE_b1[0] = ({row} > -3).all()",
    "ROW_i8[:] = np.cumsum(k.astype(np.int64) * 1537228672809129301)",
    "for _r in range(m):; > ROW_f8[:] += grid[_r]; > COL_f8[_r] = ROW_f8.sum() + 0.0",
]

NESTS = [
    "for _r in range(m):; > _s = 0.0; > for _c in range(n):; >> _s += grid[_r, _c] * x[_c]; > COL_f8[_r] = _s",
    "for _c in range(n):; > for _r in range(m):; >> COL_f8[_r] += grid[_r, _c]",
    "for _r in range(m):; > for _c in range(n):; >> ROW_f4[_c] = max(ROW_f4[_c], grid[_r, _c]) => row ROW_f4",
    "_s = 0.0; for _r in range(m):; > for _c in range(n):; >> _s += grid[_r, _c]; ONE_f8[0] = _s => large _s",
    "_m = -9.0; for _r in range(m):; > for _c in range(n):; >> if grid[_r, _c] > _m:; >>> _m = grid[_r, _c]"
    "; >>> ONE_i8[0] = _r * n + _c",
    "for _r in range(m):; > for _q in range(m):; >> _s = 0.0; >> for _c in range(n):"
    "; >>> _s += abs(grid[_r, _c] - grid[_q, _c]); >> GRID_f8[_r, _q] = _s",
    "for _r in range(m):; > for _q in range(_r + 1):; >> for _c in range(n):"
    "; >>> GRID_f8[_r, _q] += grid[_r, _c] * grid[_q, _c]",
    "for _r in range(m):; > _s = 0.0; > for _c in range(n):; >> _s += grid[_r, _c]; >> ROW_f8[_c] += _s",
    # Maps that move outwards.
    "ROW_f8[:] = 0; for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c] += grid[_r, _c]; ROW_f8 /= m",
    "_k = np.zeros(n); for _r in range(m):; > for _c in range(n):; >> if not np.isnan(grid[_r, _c]):"
    "; >>> ROW_f8[_c] += grid[_r, _c]; >>> _k[_c] += 1; ROW_f8[:] /= _k",
    "_s = {seed}; for _r in range(m):; > if grid[_r].size and grid[_r, 0] > 0:; >> _s += 1; >> for _c in range(n):"
    "; >>> ROW_f8[_c] += _s * grid[_r, _c]; ONE_f8[0] = _s",
    "for _r in range(1, m):; > for _c in range(n):; >> ROW_f4[_c] = min(grid[_r, _c], ROW_f4[_c]) => row ROW_f4",
    "for _c in range(n):; > for _r in range(m):; >> _t = grid[_r, _c]; >> for _q in range(m):"
    "; >>> GRID_f8[_r, _q] += _t * grid[_q, _c]",
    "for _q in range(m):; > GRID_f8[:, _q] = 0; > for _c in range(n):; >> for _r in range(m):"
    "; >>> GRID_f8[_r, _q] -= grid[_r, _c] * grid[_q, _c]",
    "for _j in range(min(n, 7)):; > for _c in range(_j, n):; >> ROW_f8[_c] += y[_j] * x[_c - _j]",
    "for _c in range(n - 5):; > for _j in range(6):; >> ROW_f8[_c + _j] += y[_j] * x[_c]",
    # Windows, transposes and pairs.
    "| _s = 0.0; for _j in range(min(w, i + 1)):; > _s += x[i - _j]; ROW_f8[i] = _s |",
    "| _s = {a}; for _j in range(max(0, i - w), min(n, i + 3)):; > _s = max(_s, y[_j]); ROW_f4[i] = _s | => row ROW_f4",
    "| for _j in range(min(n, 9)):; > if 0 <= i + _j - 4 < n:; >> ROW_f8[i] += y[_j] * x[i + _j - 4] |",
    "for _c in range(n - w + 1):; > ROW_f8[_c] = x[_c : _c + w].astype(np.float64).sum() + 0.0",
    "for _c in range(w - 1, n):; > for _j in range(w):; >> ROW_f8[_c] -= x[_c - _j]",
    "TURNED_f4[:] = grid.T",
    "for _r in range(m):; > _t = {seed}; > for _c in range(1, n):; >> TURNED_f8[_c, _r] += grid[_r, _c - 1] - _t",
    "_k = 0; for _r in range(min(n, 300) - 1):; > for _c in range(_r + 1, min(n, 300)):; >> if x[_c] > x[_r]:"
    "; >>> _k += 1; >> elif y[_c] < x[_r]:; >>> _k -= 1; ONE_i8[0] = _k => large _k",
    "_s = 0.0; for _r in range(min(n, 300)):; > _t = y[_r]; > _s -= _t; > for _c in range(_r):"
    "; >> _s += abs(_t - y[_c]); ONE_f8[0] = _s",
    "_m = 9.0; for _r in range(min(n, 300)):; > for _c in range(_r):; >> if x[_r] - y[_c] <= _m:"
    "; >>> _m = x[_r] - y[_c]; >>> ONE_i8[0] = _r * n + _c",
    # Their lookalikes, whose order must stay.
    "for _r in range(m):; > for _c in range(n - 1):; >> ROW_f8[_c] = ROW_f8[_c + 1] + grid[_r, _c]",
    "for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c - _r % 2] = grid[_r, _c]",
    "for _r in range(m):; > _t = ROW_f8[0] if n else 0.0; > for _c in range(n):; >> ROW_f8[_c] = grid[_r, _c] - _t",
    "_t = 0.0; for _r in range(m):; > for _c in range(n):; >> ROW_f8[_c] += _t; >> _t = grid[_r, _c]",
    "for _r in range(m):; > for _c in range(n):; >> if grid[_r, _c] > 2:; >>> break; >> ROW_f8[_c] += grid[_r, _c]",
    "| _s = {raw}; for _j in range(1, min(5, i + 1)):; > _s = max(_s, ROW_f4[i - _j]); ROW_f4[i] = _s - 1 |",
    "for _r in range(m):; > for _q in range(m):; >> GRID_f8[_q, _r] = GRID_f8[_r, _q] + len(grid)",
    "_k = 0; for _r in range(min(n, 300)):; > for _c in range(_r):; >> _k += x[_c] > x[_r]; > ROW_i8[_r] = _k",
]

# Two names for one array, and temporaries that outlive the loop that filled them.
ALIASES = [
    "_t = ROW_f4 | _t[i] = ROW_f4[i - 1] + {raw} |",
    "_t = ROW_f4[::-1] | _t[i] = {raw}; ROW_f4[i] += 1 | => row ROW_f4",
    "_t = ROW_f4[1:] | if i < n - 1:; > _t[i] = ROW_f4[i] - {raw} |",
    "_t = BINS_f8[3:] | _t[0] += {a}; BINS_f8[{label}] += 1 |",
    "_t = BINS_i8.reshape(3, 4) | _t[{label} % 3, i % 4] += {j} |",
    "_t = x if w > 6 else y | ROW_f4[i] = _t[i] - _t[n - 1 - i] | => row ROW_f4",
    "_t = x.copy(); _r = _t | _t[i] = {raw}; ROW_f4[i] = _r[i - 1] | => row _r",
    "_t = np.zeros(n); _r = _t + x | _t[i] = {a} | ROW_f8[:] = _r - _t => row _r",
    "_t = np.full(n, 0.5) | _t[i] = {a} | ROW_f8[:] = _t[::-1]; ONE_f8[0] = _t.sum() + 0.0 => row _t",
    "_t = np.zeros(3) | _t[0] = _t[1]; _t[1] = {a}; _t[2] += _t[0] | ONE_f8[0] = _t[2] + 0.0",
    "_t = np.zeros(2, np.int32) | _t[i % 2] += {j} * 199999991 | ONE_i8[0] = _t[0] - _t[1]",
    "i = -7; _l = 0 | _l = i | ONE_i8[0] = i + 1000 * _l",
]

HELPERS = [
    "| store(ROW_f4, i - 1, {a}) | => row ROW_f4",
    "| store(BINS_f8, {label}, BINS_f8[{label}] + {a}) |",
    "_s = 0.0; _m = {seed} | _s, _m = step(_s, _m, {a}) | ONE_f8[0] = _s; ONE_f4[0] = _m => large _s",
    "shift({row}, ROW_f4) => row ROW_f4",
    "ROW_f4[:] = x; shift(ROW_f4, ROW_f4) => row ROW_f4",
    "ROW_f4[:] = y; shift(ROW_f4[::-1], ROW_f4) => row ROW_f4",
    "ONE_i8[0] = first_above({row}, {large})",
    "| ROW_i8[i] = first_above(y[i : i + 5], {a}) |",
]

NEAR_MISSES = [
    "| ROW_f4[i] = ROW_f4[i - 1] + {raw} |",
    "| ROW_f4[i] = {a}; ROW_f4[i - 1] += 1 | => row ROW_f4",
    "| ROW_f4[i] = ROW_f4[n - 1 - i] + {raw} | => row ROW_f4",
    "| ROW_f4[i // 2] = {a} | => row ROW_f4",
    "| ROW_f4[i] = ROW_f4[0] + {raw} | => row ROW_f4",
    "| ONE_i8[0] += 0.75 * {j} - 2 |",
    "| ONE_f4[0] = max(ONE_f4[0], {j} / 7) |",
    "_s = 0.0 | _s = {a} - _s | ONE_f8[0] = _s + 0.0",
    "_s = 0.0 | if _s < 5:; > _s += {a} | ONE_f8[0] = _s => large _s",
    "_s = 0.0 | _s = max(0.0, _s + {a}) | ONE_f8[0] = _s => large _s",
    "_h = 0 | _h = _h * 31 + {j} | ONE_i8[0] = _h",
    "_h = 0 | _h += {j}; _h ^= i | ONE_i8[0] = _h",
    "_m = -9.0 | if {a} > _m + 0.5:; > _m = {a} | ONE_f8[0] = _m => seed _m",
    "_m = 0.0 | if abs({a}) > _m:; > _m = {a} | ONE_f8[0] = _m => seed _m",
    "_m = 0.0 | if {a} > _m:; > _m = {b} | ONE_f8[0] = _m => seed _m",
    "_m = -9.0 | if not {a} <= _m:; > _m = {a} | ONE_f8[0] = _m => seed _m",
    "_u = 9.0; _v = -9.0 | if {a} < _u:; > _u = {a}; elif {a} > _v:; > _v = {a} | ONE_f8[0] = _u + 64 * _v",
    "_m = -9.0; _c = 0 | if {a} > _m:; > _m = {a}; > _c += 1 | ONE_i8[0] = _c",
    "_m = -9.0; _at = 0 | if {a} >= _m:; > _at = i; if {a} > _m:; > _m = {a} | ONE_i8[0] = _at",
    "_u = 0.0; _v = 1.0 | _u, _v = _v + {a}, _u | ONE_f8[0] = _u - _v",
    "_s = 0.0; _c = 0.0 | _v = {raw} / 3 - _c; _t = _s + _v; _c = (_t - _s) - _v; _s = _t | ONE_f8[0] = _s",
    "_s = 0.0 | _s = max(0.0, {a} - _s) | ONE_f8[0] = _s",
    "_s = 0.0 | _s += {a}; if _s < -1:; > _s = 0.0 | ONE_f8[0] = _s",
    "| BINS_f8[{label}] = {a} |",
    "| BINS_f8[{label}] = BINS_f8[0] + {raw} |",
    "| BINS_i8[{label}] += 1; ROW_i8[i] = BINS_i8[{label}] |",
]

# Near misses can make a whole loop serial, so they are drawn less often.
FAMILIES = {
    "maps": (MAPS, 6),
    "folds": (FOLDS, 9),
    "scans": (SCANS, 3),
    "groups": (GROUPS, 2),
    "exits": (EXITS, 3),
    "carried": (CARRIED, 3),
    "distances": (DISTANCES, 2),
    "arrays": (ARRAYS, 2),
    "nests": (NESTS, 2),
    "aliases": (ALIASES, 2),
    "helpers": (HELPERS, 2),
    "near-misses": (NEAR_MISSES, 2),
    "integers": (Integers, 5),
    "floats": (Floats, 4),
}
