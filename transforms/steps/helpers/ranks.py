"""Which of several equal rows stays: the one of least rank.

A rank is a row's number under three bits. Rows of earlier builds come first, since they are
stored. Then come the rows of a held-out split, those of a --holdout, and last those of train.
"""

from typing import TYPE_CHECKING

import numpy as np

from corpusmill.schemas.manifest import is_train

if TYPE_CHECKING:
    from corpusmill.transforms.engine.plan import Plan

NEW, TRAINED, DRAWN = 1 << 62, 1 << 61, 1 << 60
ROW = DRAWN - 1


def ranks_of(split: str, rows: np.ndarray, plan: "Plan") -> np.ndarray:
    return rows | NEW | TRAINED * is_train(split) | DRAWN * (split in dict(plan.holdouts))


def leaks(ranks: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """Which are new held-out rows whose twin is stored in train."""
    return (ranks & (NEW | TRAINED) == NEW) & (twins & (NEW | TRAINED) == TRAINED)
