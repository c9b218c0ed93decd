"""Facts that only the whole input can give, such as the ids of labels."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from corpusmill.schemas.counts import Counts
from corpusmill.transforms.recipes.kit import Kit


class Analyzing:
    """Workers `survey` the staged rows, and one of them then `settle`s the facts."""

    def survey(self, rows: pa.Table) -> Any:
        """What `settle` needs to know of some staged rows: small, and fit for JSON."""
        return None

    def merge_surveys(self, surveys: list[Any]) -> list[Any]:
        """Fewer surveys that settle as these neighbours do. Workers call it in a large job."""
        return surveys

    def settle(self, surveys: Iterator[tuple[str, Any]], kit: Kit) -> dict[str, Any]:
        """The facts of the whole input, fit for JSON, from (split, survey) in input order."""
        return {}

    def assets(self, kit: Kit) -> dict[str, bytes]:
        """More files for assets/, such as NAME.labels.txt."""
        return {}

    def notices(self, counts: Counts, kit: Kit) -> list[str]:
        """What a person should know of the finished build."""
        return []
