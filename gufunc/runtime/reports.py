"""Rebuilds the exception or the text that a kernel reported as a site's number and a few words."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gufunc.backend.listing import PAYLOAD_BITS, PAYLOADS_PER_WORD, EffectSite, words
from gufunc.ir import messages
from gufunc.ir.nodes import Print, Raise


def error(sites: Sequence[EffectSite], record: np.ndarray) -> BaseException:
    """The error in a record that some row has filled."""
    number, *payloads = (~word & (1 << PAYLOAD_BITS) - 1 for word in record.tolist())
    site, groups = sites[number], zip(*[iter(payloads)] * PAYLOADS_PER_WORD)
    values = _numbers(site, [sum(part << PAYLOAD_BITS * k for k, part in enumerate(group)) for group in groups])
    assert isinstance(site.action, Raise)
    return messages.exception(site.action, values)


def printed(site: EffectSite, given: Sequence[int]) -> str:
    assert isinstance(site.action, Print)
    return messages.text(site.action.pieces, _numbers(site, given))


def _numbers(site: EffectSite, given: Sequence[int]) -> Iterator[Any]:
    """The values that the words carry, as Python numbers."""
    remaining = iter(given)
    for dtype in site.dtypes:
        data = b"".join(next(remaining).to_bytes(min(dtype.itemsize, 8), sys.byteorder) for _ in range(words((dtype,))))
        yield np.frombuffer(data, dtype).item()
