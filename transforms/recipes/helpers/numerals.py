"""Numbers written as text, a column at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.counts import Counts
from corpusmill.schemas.strings import mask_of
from corpusmill.schemas.wording import counted

ROUNDED = "numbers rounded to float32"  # a note
NOT_FINITE = r"[-+]?(?i:nan|inf|infinity)"
_FLOAT = rf"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|{NOT_FINITE}"


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts are the pattern from end to end. A null is not."""
    return mask_of(pc.match_substring_regex(texts, rf"^(?:{pattern})$").fill_null(False))


def read_floats(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Texts with no nulls as float64, and which of them are no number, or too large a one."""
    try:
        values = lists.to_numpy(texts.cast(pa.float64()))
        wrong = np.zeros(len(texts), bool)
    except pa.ArrowInvalid:
        wrong = ~matches(texts, _FLOAT)
        values = lists.to_numpy(pc.if_else(wrong, "0", texts).cast(pa.float64()))
    if len(odd := np.flatnonzero(~np.isfinite(values))):
        wrong[odd] = ~matches(texts.take(odd), NOT_FINITE)
    return values, wrong


def narrow(values: np.ndarray, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
    """Floats rounded to the type, and which of them are too large for it."""
    with np.errstate(over="ignore"):
        rounded = values.astype(dtype, copy=False)
    return rounded, np.isinf(rounded) & np.isfinite(values)


def rounding_notices(counts: Counts, fix: str) -> list[str]:
    if not (rounded := counts.notes.get(ROUNDED)):
        return []
    numbers = counted(rounded, "numbers were")
    return [f"{numbers} rounded to float32, which keeps about 7 digits. {fix}"]


def fit_int64(digits: pa.Array) -> np.ndarray:
    """Which integers, written with no plus sign or leading zero, int64 holds."""
    negative = mask_of(pc.starts_with(digits, "-"))
    sizes = lists.to_numpy(pc.binary_length(digits)) - negative
    below = mask_of(pc.less_equal(digits, pc.if_else(negative, str(-(2**63)), str(2**63 - 1))))
    return (sizes < 19) | ((sizes == 19) & below)
