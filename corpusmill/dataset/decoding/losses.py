"""What a tokenizer loses: texts are encoded and decoded, and compared with what they were."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.dataset.decoding.bags import CharacterBag
from corpusmill.schemas import lists
from corpusmill.schemas.strings import as_strings, mask_of
from corpusmill.transforms.exporters.json_values import is_text, with_nulls
from corpusmill.transforms.readers.batch import Batch
from corpusmill.transforms.tokenizers.tokenizer import Tokenizer

_KINDS = {"Lu": "capitals", "L": "letters", "M": "accents", "N": "digits", "P": "punctuation"}
_AROUND = 30


@dataclass(frozen=True)
class Change:
    file: str
    line: int
    before: str
    after: str


class Losses:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._characters = CharacterBag()
        self._step: Callable[[np.ndarray, bool], str] | None = None
        self._dirty = False  # an earlier fragment of the present text was changed
        self.texts = self.changed = self.unknown = 0
        self.first: Change | None = None

    def apply(
        self,
        column: pa.Array,
        batch: Batch,
        owners: np.ndarray,
        file: str,
        leads: list | None = None,
    ) -> pa.Array:
        """Texts, or lists of words, as they come back. `owners` are their rows in the batch."""
        begins, ends = batch.begins[owners], batch.ends[owners]
        if is_text(column.type):
            before = column.cast(pa.large_string()).fill_null("")
            if leads is None:
                ids = self._numbered(self._tokenizer.encode(before.to_pylist()))
                passed = after = self._decoded(ids, begins, ends)
            else:  # the texts from which these carry on
                leads = [lead or "" for lead in leads]
                ids = self._numbered(self._tokenizer.encode_after(leads, before.to_pylist()))
                passed = after = self._tokenizer.decode_after(self._tokenizer.encode(leads), ids)
        elif pa.types.is_large_list(column.type) and is_text(column.type.value_type):
            ids = self._numbered(self._tokenizer.encode_words(column))
            words = self._tokenizer.decode(lists.from_matrix(lists.values(ids)))
            passed = lists.from_offsets(words, lists.offsets(ids))
            before, after = (pc.binary_join(x, as_strings([" "])[0]) for x in (column, passed))
        else:
            return column
        differs = pc.not_equal(before, after)
        self._characters.add(before.filter(differs), 1)
        self._characters.add(after.filter(differs), -1)
        rows = np.flatnonzero(mask_of(differs))
        self._count(rows, ends)
        if len(rows) and not self.first:
            row = int(rows[0])
            line = int(batch.lines[owners[row]])
            self.first = _change(file, line, before[row].as_py(), after[row].as_py(), batch.plain)
        return with_nulls(passed, column)

    def characters(self) -> Iterator[tuple[str, int, list[str]]]:
        """Each kind of character that was lost, how many were, and the commonest of them."""
        counts = self._characters.counts.copy()
        if self._tokenizer.unk is not None:  # the unknown token's spelling makes up for nothing
            spelt = self._tokenizer.decode(lists.from_matrix(np.array([self._tokenizer.unk])))
            np.add.at(counts, list(map(ord, spelt[0].as_py().strip())), self.unknown)
        kinds: dict[str, list[int]] = {}
        for code in sorted(np.flatnonzero(counts > 0).tolist(), key=lambda code: -counts[code]):
            kinds.setdefault(_kind(chr(code)), []).append(code)
        for kind, codes in kinds.items():
            yield kind, int(counts[codes].sum()), list(map(chr, codes[:6]))

    def _numbered(self, tokens: pa.LargeListArray) -> pa.LargeListArray:
        ids = self._tokenizer.numericalize(tokens)
        self.unknown += int(np.count_nonzero(lists.values(ids) == self._tokenizer.unk))
        return ids

    def _decoded(self, ids: pa.Array, begins: np.ndarray, ends: np.ndarray) -> pa.Array:
        if begins.all() and ends.all():
            return self._tokenizer.decode(ids)
        texts = []
        for row in range(len(ids)):
            if begins[row] or not self._step:
                self._step = self._tokenizer.decoder()
            texts.append(self._step(lists.values(ids.slice(row, 1)), bool(ends[row])))
        return as_strings(texts)

    def _count(self, changed_rows: np.ndarray, ends: np.ndarray) -> None:
        numbers, done = np.cumsum(ends) - ends, int(ends.sum())
        changed = set(numbers[changed_rows].tolist()) | ({0} if self._dirty else set())
        self._dirty = done in changed
        self.texts += done
        self.changed += len(changed) - self._dirty


def _change(file: str, line: int, before: str, after: str, plain: bool) -> Change:
    pairs = enumerate(zip(before, after, strict=False))
    at = next((n for n, (a, b) in pairs if a != b), min(len(before), len(after)))
    around = slice(max(at - _AROUND, 0), at + _AROUND)
    return Change(file, line + plain * before.count("\n", 0, at), before[around], after[around])


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace():
        return "whitespace"
    return _KINDS.get(category) or _KINDS.get(category[0], "other characters")
