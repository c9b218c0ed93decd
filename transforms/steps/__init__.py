"""The steps that rows go through before the recipe. Each is one module, and one line here."""

from typing import TYPE_CHECKING

from corpusmill.registry import Registry

if TYPE_CHECKING:
    from corpusmill.transforms.engine.step import Step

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
        "language": (
            ".language:Language",
            "keep the rows in these languages, such as en,de, or any",
        ),
        "filter": (
            ".quality_filter:QualityFilter",
            "drop rows by rules: gopher-repetition, gopher-quality, c4, fineweb, web, or code",
        ),
        "decontaminate": (
            ".decontaminate:Decontaminate",
            "drop the training rows that overlap an evaluation set",
        ),
        "block_urls": (".block_urls:BlockUrls", "drop the rows whose url is under a listed one"),
        "score": (".score:Score", "add a column from a fastText or a Hugging Face classifier"),
        "redact": (
            ".redact:Redact",
            "replace personal data: email, ip, phone, card, iban, secret, or all",
        ),
        "top": (".top:Top", "keep that share of the rows, the highest by a column"),
        "dedup_lines": (
            ".dedup_lines:DedupLines",
            "remove each later copy of a line of at least so many words",
        ),
        "dedup": (".dedup:Dedup", "drop exact repeats; the earliest stays"),
        "near_dedup": (".near_dedup:NearDedup", "drop near-duplicates; the earliest stays"),
    },
)
