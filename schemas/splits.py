"""The words by which a file or a folder is named for a split. They are the Hugging Face Hub's."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from corpusmill.schemas.manifest import TRAIN

SPLITS = TRAIN, "validation", "test"
WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_WORD = re.compile(rf"(?<![^\W_])({'|'.join(WORDS)})(?![^\W\d_])")


class SplitName(NamedTuple):
    """One step of a path that holds a split's word."""

    word: str
    depth: int  # the step's place in the path, from 0
    exact: bool  # the word is the whole name, but for a suffix
    pattern: str  # the step without the word and digits, which its siblings in other splits share

    @property
    def split(self) -> str:
        return WORDS[self.word]


def split_names(path: str) -> list[SplitName]:
    """The steps of a relative path that name a split. Of Hive's folders, only `split=` does."""
    found = []
    steps = path.lower().split("/") if _WORD.search(path.lower()) else []
    for depth, step in enumerate(steps):
        key, is_partition, value = step.partition("=")
        if is_partition and depth < len(steps) - 1:
            step = value if key == "split" else ""
        if words := list(_WORD.finditer(step)):
            last = words[-1]
            pattern = re.sub(r"\d+", "", f"{step[: last.start()]}*{step[last.end() :]}")
            found.append(SplitName(last[0], depth, step.partition(".")[0] == last[0], pattern))
    return found


def deciding_name(names: Iterable[SplitName], *, document: bool = False) -> SplitName | None:
    """An exact name outranks a longer one. Then the innermost does; for a document, the outermost.

    So `train/pos/test.txt` is a document of train, and `train/test.jsonl` holds rows of test.
    """
    order = -1 if document else 1
    return max(names, key=lambda name: (name.exact, order * name.depth), default=None)
