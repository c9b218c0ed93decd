"""What the whole input settles: the tasks, their labels, the entity types and the chunk tags."""

import re
from collections.abc import Iterable
from typing import Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.schemas import lists
from corpusmill.schemas.errors import DataError
from corpusmill.transforms.recipes.helpers.labels.files import file_name
from corpusmill.transforms.recipes.helpers.labels.numbering import Labels
from corpusmill.transforms.recipes.helpers.relations.pairs import NEGATIVE
from corpusmill.transforms.recipes.recipe import Kit

NO_RELATION = "no_relation"  # the class of negatives, where the input has none
# What corpora call the no-relation class, in letters alone, from the surest name down.
_SPELLINGS = ("norelation", "na", "none", "unrelated", "other")


class Facts(msgspec.Struct):
    tasks: dict[str, Labels]  # in the order of their ids; "" where the splits name no task
    types: Labels
    tags: Labels
    ready: list[str]  # the features that some input rows held already
    notices: list[str]

    @classmethod
    def of(cls, kit: Kit) -> Self:
        try:
            return msgspec.convert(kit.facts, cls)
        except msgspec.ValidationError as error:
            what = f"the manifest's facts are damaged: {error}"
            raise DataError(what, "Restore the manifest from a copy.") from None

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
