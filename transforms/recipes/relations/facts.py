"""What the whole input decides: the tasks, their labels, the entity types and the chunk tags."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.recipes.kit import Kit, read_facts
from corpusmill.transforms.recipes.labels.files import LabelFiles, file_name
from corpusmill.transforms.recipes.labels.label_counts import LabelCounts, survey_labels
from corpusmill.transforms.recipes.labels.numbering import Labels
from corpusmill.transforms.recipes.relations.entity_pairs import NEGATIVE, READY
from corpusmill.transforms.recipes.relations.sentence import UNTYPED

NO_RELATION = "no_relation"  # the class of negatives, where the input has none
# What corpora call the no-relation class, in letters alone, from the surest name down.
_SPELLINGS = ("norelation", "na", "none", "unrelated", "other")
_NO_ID = "<none>"
_COUNTED = ("path", "tags", *READY)


class Facts(msgspec.Struct):
    tasks: dict[str, Labels]  # in the order of their ids; "" where the splits name no task
    types: Labels
    tags: Labels
    ready: list[str]  # the features that some input rows held already
    notices: list[str]

    @classmethod
    def of(cls, kit: Kit) -> Self:
        return read_facts(kit.facts, cls, "facts")

    @property
    def names_tasks(self) -> bool:
        return any(self.tasks)

    def task(self, split: str) -> tuple[int, Labels]:
        return list(self.tasks).index(task_of(split)), self.tasks[task_of(split)]

    def labels_of(self, rows: pa.Table, split: str) -> pa.Array:
        """The staged labels, with that of the negatives spelt as the task spells it."""
        name = negative_label(self.task(split)[1])
        return pc.replace_substring(lists.whole(rows["label"]), NEGATIVE, name)

    def files(self) -> dict[str, bytes]:
        listed = {f"{task}.label".lstrip("."): labels for task, labels in self.tasks.items()}
        listed |= {"task": Labels.named(list(self.tasks))} if self.names_tasks else {}
        listed |= {} if "et_ids1" in self.ready else {"et_ids": self.types}
        listed |= {"chunks": self.tags} if self.tags.classes > 1 else {}
        files = {file_name(name): labels.as_file() for name, labels in listed.items()}
        return {name: data for name, data in files.items() if data}


def task_of(split: str) -> str:
    return split.rpartition(".")[0]


def negative_label(labels: Labels) -> str:
    name = no_relation(labels.names) or NO_RELATION
    return str(labels.names.index(name)) if labels.by_value and name in labels.names else name


def no_relation(names: Iterable[str]) -> str | None:
    known = {re.sub(r"[\s_/-]", "", name).casefold(): name for name in sorted(names, reverse=True)}
    return next((known[name] for name in _SPELLINGS if name in known), None)


def survey_pairs(rows: pa.Table) -> dict[str, Any]:
    held = {name: int(np.count_nonzero(lists.lengths(rows[name]))) for name in _COUNTED}
    types = pa.chunked_array([*rows["type1"].chunks, *rows["type2"].chunks], pa.large_string())
    return {
        "labels": survey_labels(rows["label"]),
        "types": survey_labels(types),
        "tags": survey_labels(lists.whole(rows["tags"]).flatten()),
        "held": held | {"pairs": len(rows)},
    }


def settle_pairs(
    surveys: Iterator[tuple[str, Any]],
    kit: Kit,
    files: LabelFiles,
    unlabelled: str | None,
    *,
    has_vocabulary: bool,
) -> Facts:
    earlier = Facts.of(kit) if kit.facts else None
    tasks = dict(earlier.tasks) if earlier else {}
    label_counts = {
        task: LabelCounts(f"the label of {task}" if task else "the label", unlabelled)
        for task in map(task_of, kit.splits)
    }
    types, tags, held = LabelCounts("the entity type"), LabelCounts("the chunk tag"), Counter[str]()
    for split, survey in surveys:
        label_counts[task_of(split)].add(split, survey["labels"])
        types.add(split, survey["types"])
        tags.add(split, survey["tags"])
        held.update(survey["held"])
    ready = [name for name in READY if held[name] or (earlier and name in earlier.ready)]
    worded = held["word_ids"] < held["pairs"] or (earlier and "word_ids" not in earlier.ready)
    if "word_ids" in ready and worded and not has_vocabulary:
        raise DataError(
            "some pairs have word_ids and others only tokens, whose ids would clash with them",
            "Give the vocabulary of the word_ids with --vocab, or build the two kinds apart.",
        )
    _refuse_mixed_ids(held)
    notices = list(_held_notices(held))
    for each in () if earlier else (types, tags):
        each.refuse_lookalikes("Otherwise rename one.")
    for task, counted in label_counts.items():
        adding, names = task in tasks, files.names(task, kit.assets)
        no_label = counted.settle_unlabelled(tasks.get(task), names)
        if adding:
            tasks[task] = tasks[task].grown(counted.rows)
        elif names:
            tasks[task] = Labels.listed(names, counted.spellings)
        else:
            counted.refuse_lookalikes()
            tasks[task] = _labels(counted.rows)
        tasks[task] = tasks[task].leaving_out(no_label)
        counted.rename(NEGATIVE, negative_label(tasks[task]))
        notices += counted.notices(tasks[task], adding=adding)
        if not adding and len(label_counts) > 1 and f"{task}.train".lstrip(".") not in kit.splits:
            splits = ", ".join(split for split in kit.splits if task_of(split) == task)
            notices.append(f"{splits}: this is a task of its own, with no train split.")
    if earlier:
        return Facts(tasks, earlier.types, earlier.tags, ready, notices)
    return Facts(tasks, _from_1(types.rows), _from_1(tags.rows), ready, notices)


def check_label_files(files: LabelFiles, kit: Kit, *, negatives: bool) -> None:
    tasks = dict.fromkeys([*kit.facts.get("tasks", ()), *map(task_of, kit.splits)])
    for task, path in files.paths.items():
        if task not in tasks:
            what = f"--labels is for {f'the task {task!r}' if task else 'splits with no task'}"
            fix = f"Write TASK=FILE for one of {', '.join(tasks)}." if any(tasks) else ""
            raise UsageError(f"{what}, and the job has none", fix or "Give the FILE alone.")
        names = files.names(task, kit.assets) or []
        if negatives and no_relation(names) is None:
            what = "--negatives needs a no-relation class, and the label file has none"
            raise UsageError(what, "Add no_relation as its first line.", file=path)


def _labels(seen: Mapping[str, int]) -> Labels:
    named = {no_relation(seen) or NO_RELATION if each == NEGATIVE else each for each in seen}
    return Labels.found(named, no_relation(named))


def _from_1(seen: Collection[str]) -> Labels:
    return Labels.named([_NO_ID, *sorted(seen, key=lambda name: (name != UNTYPED, name))])


def _held_notices(held: Counter[str]) -> Iterator[str]:
    pairs = held["pairs"]
    if (bare := pairs - held["path"] - held["spath_ids"]) > 0:
        some = "The input has" if bare == pairs else f"{bare:,} of {pairs:,} pairs have"
        yield f"{some} no dependency heads, so spath_ids is all 0."


def _refuse_mixed_ids(held: Counter[str]) -> None:
    for name in ("tags", "chunks", "et_ids1", "et_ids2", "position_ids1", "position_ids2"):
        if 0 < held[name] < held["pairs"]:
            raise DataError(
                f"only {held[name]:,} of {held['pairs']:,} pairs come with "
                f"{'chunk tags' if name == 'tags' else name}, and the ids computed for the "
                "others would clash with theirs",
                "Give that column in every row or in none, or build the two kinds apart.",
            )
