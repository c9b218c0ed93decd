"""The steps that rows go through before the recipe. Each is one module, and one line here."""

from typing import TYPE_CHECKING

from corpusmill.registry import Registry

if TYPE_CHECKING:
    from corpusmill.transforms.steps.step import Step

# A name is the step's flag, with _ for -.
STEPS: "Registry[type[Step]]" = Registry(
    "step",
    {
        "where": (".where:Where", "keep the rows where a SQL expression is true"),
        "set": (".set_column:SetColumn", "add or replace a column, by a SQL expression"),
        "rows": (".nested_rows:NestedRows", "make a row of each item under a dotted path"),
        "map": (
            ".map_rows:MapRows",
            "call a function with each row: it returns a dict, a list or None",
        ),
        "dedup": (".dedup:Dedup", "drop exact repeats; the earliest stays"),
    },
)
