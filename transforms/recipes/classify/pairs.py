"""--pair: two texts as one list of ids, framed and cut as the tokenizer's own library does it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson

from corpusmill.schemas import lists
from corpusmill.schemas.counts import TRUNCATED
from corpusmill.transforms.recipes.block import Block
from corpusmill.transforms.recipes.helpers.sequences import TRUNCATED_ROWS, Sequences
from corpusmill.transforms.recipes.kit import Kit


@dataclass(frozen=True)
class PairFrame:
    """The special ids of a pair: before the first text, between the two, and after the second."""

    opening: list[int]
    middle: list[int]
    closing: list[int]
    typed: bool = False  # the model takes token_type_ids: 0 through the middle, and then 1

    @classmethod
    def of(cls, kit: Kit) -> Self:
        opening, closing = map(list, kit.tokenizer.around)
        if not (opening or closing):
            return cls([], [], [])
        if kit.spec and kit.spec.kind == "wordpiece":
            return cls(opening, closing, closing, typed=True)
        processor = orjson.loads(kit.assets.get("tokenizer.json", b"{}")).get("post_processor")
        for step in (processor.get("processors") or [processor]) if processor else ():
            if step["type"] == "BertProcessing":
                return cls(opening, closing, closing, typed=True)
            if step["type"] == "RobertaProcessing":
                return cls(opening, closing * 2, closing)
            if sum("Sequence" in item for item in step.get("pair", ())) == 2:
                return cls._of_template(step)
        return cls(opening, closing + opening, closing)

    @classmethod
    def _of_template(cls, step: dict[str, Any]) -> Self:
        """Llama's template has types too, which no model of a text with no end token takes."""
        parts: list[list[int]] = [[]]
        for item in step["pair"]:
            if "Sequence" in item:
                parts.append([])
                second_type = item["Sequence"]["type_id"]
            else:
                parts[-1] += step["special_tokens"][item["SpecialToken"]["id"]]["ids"]
        return cls(parts[0], parts[1], parts[2], typed=bool(second_type and parts[0] and parts[2]))

    def room(self, length: int | None) -> int | None:
        return length and length - len(self.opening + self.middle + self.closing)

    def join(
        self, block: Block, first: Sequences, second: Sequences, length: int | None
    ) -> tuple[Sequences, np.ndarray, np.ndarray]:
        """The sound rows' ids, their tokens, and where each second text starts. Counts the cuts."""
        sides = [each.where(block.sound()) for each in (first, second)]
        read = sides[0].sizes + sides[1].sizes
        sizes = longest_first(sides[0].sizes, sides[1].sizes, self.room(length))
        block.counts.drop(TRUNCATED, tokens=(read - sum(sizes)).sum())
        block.counts.note(TRUNCATED_ROWS, (read > sum(sizes)).sum())
        every = np.arange(len(read))
        first = sides[0].sliced(every, 0, sizes[0]).framed(self.opening, self.middle)
        second = sides[1].sliced(every, 0, sizes[1]).framed([], self.closing)
        both = first.followed_by(second)
        block.count_unknown(both.ids)
        return both, sizes[0] + sizes[1], first.sizes

    def part(self, both: Sequences, starts: np.ndarray) -> tuple[Sequences, Sequences]:
        """The two texts' own ids."""
        first = both.sliced(both.rows, 0, starts).unframed(self.opening, self.middle)
        return first, both.sliced(both.rows, starts, both.sizes - starts).unframed([], self.closing)


def longest_first(
    first: np.ndarray, second: np.ndarray, room: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The sizes that fit. The longer text is cut, and then both; it keeps any odd place."""
    if room is None:
        return first, second
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    return np.where(first > second, longer, shorter), np.where(first > second, shorter, longer)


def type_ids(both: Sequences, starts: np.ndarray) -> np.ndarray:
    places = lists.spans(np.zeros_like(both.sizes), both.sizes)
    return (places >= np.repeat(starts, both.sizes)).astype(np.uint8)
