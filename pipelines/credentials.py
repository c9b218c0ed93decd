"""Takes the credentials out of a dataset of format 2, which stored web addresses whole."""

import json

import msgspec

from corpusmill import storage
from corpusmill.dataset.commit import Session
from corpusmill.dataset.dataset import Dataset
from corpusmill.dataset.ledger import Ledger
from corpusmill.pipelines.amend import amend
from corpusmill.pipelines.removals.kept_out import removals_of
from corpusmill.schemas import ledger, lists
from corpusmill.schemas.addresses import public
from corpusmill.schemas.manifest import REJECTS, Manifest, StoredFile
from corpusmill.schemas.options import path_options
from corpusmill.schemas.strings import as_strings
from corpusmill.transforms.engine.plan import Plan


def without_credentials(session: Session, dataset: Dataset) -> Dataset:
    """Rewrites the manifest, the ledger and rejects.jsonl, if they hold any."""
    manifest = dataset.manifest
    paths = [x for each in manifest.inputs for f in each.files for x in (f.path, f.read_as) if x]
    paths += [str(manifest.job.get(name)) for name in path_options(type(dataset.recipe))]
    secrets = sorted({path for path in paths if public(path) != path}, key=len, reverse=True)
    if not secrets:
        return dataset

    def clean(text: str) -> str:
        for secret in (each for each in secrets if each in text):
            text = text.replace(secret, public(secret))
        return text

    def clean_json(data: bytes) -> bytes:
        return clean(json.dumps(msgspec.json.decode(data), ensure_ascii=False)).encode()

    def change(manifest: Manifest, plan: Plan) -> Manifest:
        book, staged = Ledger(dataset), dict[str, StoredFile]()
        for file in book.files:
            codes, labels = ledger.codes(book.read(file, "file")["file"])
            if (cleaned := list(map(clean, labels))) != labels:
                entries = book.read(file)
                columns = dict(zip(entries.column_names, entries.columns, strict=True))
                columns["file"] = as_strings(cleaned).take(lists.from_numpy(codes))
                staged[file.name] = plan.stage(file.name, ledger.to_parquet(columns))
        if REJECTS in [file.name for file in manifest.files]:
            path = storage.join(dataset.folder, REJECTS)
            with storage.open_read(path) as lines, plan.create(REJECTS) as rejects:
                rejects.writelines(clean_json(line) + b"\n" for line in lines)
            staged[REJECTS] = rejects.stored()
        stored = json.loads(clean_json(manifest.to_bytes()))
        ledgers = (file for build in stored["builds"] for file in build.get("ledger", ()))
        for entry in (*stored["files"], *ledgers):
            entry |= staged[entry["name"]].model_dump() if entry["name"] in staged else {}
        return Manifest.model_validate_json(json.dumps(stored))

    return amend(session, dataset, removals_of(dataset), change)
