"""The recipes. A new one is one module and one line here."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from corpusmill.registry import Registry

if TYPE_CHECKING:
    from corpusmill.transforms.recipes.recipe import Recipe

RECIPES: "Registry[type[Recipe]]" = Registry(
    "recipe",
    {
        "lm": (".lm:Lm", "packed text for language models"),
        "chat": (".chat:Chat", "conversations, with a loss mask on the assistant's turns"),
        "preference": (".preference:Preference", "prompts with a chosen and a rejected answer"),
        "ctrl": (".ctrl:Ctrl", "control-code windows for Salesforce CTRL"),
        "classify": (".classify:Classify", "labelled text"),
        "tag": (".tag:Tag", "words with tags, for NER and parts of speech"),
        "documents": (".documents:Documents", "curated text with its columns, and no tokenizer"),
        "table": (".table:Table", "any columns"),
        "relations": (".relations:Relations", "entity pairs for relation extraction"),
        "sparse": (".sparse:SparseRows", "libsvm and libffm rows for factorization machines"),
        "seq2seq": (".seq2seq:Seq2seq", "translation and instruction pairs"),
        "bert": (".bert:Bert", "masked sentence pairs for BERT pre-training"),
    },
)


def recipe_class(name: str, *, keeping: bool = False) -> "type[Recipe]":
    """With `keeping`, it has the option `keep`."""
    kind = RECIPES.load(name)
    if keeping and "keep" not in kind.model_fields:
        from corpusmill.transforms.recipes.keeping import with_keeping

        return with_keeping(kind)
    return kind


def recipe_of(name: str, job: Mapping[str, Any], *, keeping: bool = True) -> "Recipe":
    """The recipe that a manifest's `job` describes; with its kept columns, if `keeping`."""
    kind = recipe_class(name, keeping=keeping and bool(job.get("keep")))
    return kind.checked({key: job[key] for key in kind.model_fields if key in job})
