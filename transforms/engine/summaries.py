"""The files by which other libraries open a dataset. Each publish writes them again."""

from corpusmill import storage
from corpusmill.dataset.commit import own_files
from corpusmill.schemas.manifest import CARD, TFX_SCHEMA, Manifest, describes
from corpusmill.schemas.tfrecord.tfds import tfds_files
from corpusmill.schemas.tfrecord.tfx import schema_text
from corpusmill.transforms.engine.plan import Plan
from corpusmill.transforms.recipes.labels.numbering import class_names


def with_summaries(manifest: Manifest, current: Manifest | None, plan: Plan) -> Manifest:
    """Stages them. `current` is the folder's; a card or a schema of the user's own stays."""
    made = _summaries(manifest)
    ours = {file.name for file in own_files(plan.folder, current)}
    for name in made.keys() & {CARD, TFX_SCHEMA} - ours:
        if storage.stat(storage.join(plan.folder, name)):
            del made[name]
    files = [file for file in manifest.files if not describes(file.name)]
    files += [plan.stage(*file) for file in made.items()]
    return manifest.model_copy(update={"files": files})


def _summaries(manifest: Manifest) -> dict[str, bytes]:
    if manifest.container == "parquet" and manifest.rules > 1:
        from corpusmill.transforms.containers.parquet.card import card

        return {CARD: card(manifest)}
    if manifest.container:
        return {}
    schema, classes = manifest.record_schema, class_names(manifest.facts)
    files = tfds_files(
        schema, manifest.shards, manifest.compression, classes, _supervised(manifest)
    )
    return files | {TFX_SCHEMA: schema_text(schema)}


def _supervised(manifest: Manifest) -> tuple[str, ...]:
    """The input and the answer, where a record has one of each."""
    names = [each.name for each in manifest.record_schema.features]
    if len(names) != 2 or manifest.recipe not in ("classify", "tag", "seq2seq"):
        return ()
    return tuple(reversed(names) if manifest.recipe == "classify" else names)
