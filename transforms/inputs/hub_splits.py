"""An hf:// INPUT is pinned to a commit, and its card says which files make which split."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import TRAIN
from corpusmill.schemas.options import listed
from corpusmill.schemas.splits import WORDS
from corpusmill.schemas.wording import some
from corpusmill.storage.stores.hub import Repository


def carded_files(
    repository: Repository, split: str | None, path: str
) -> list[tuple[str | None, str]]:
    """(split, INPUT) for each file that the card lists below the path. Else the path itself."""
    configs = {
        each.get("config_name", "default"): (each.get("default"), list(_files(repository, each)))
        for each in repository.card.get("configs") or ()
    }
    path = path.rstrip("/")
    below = {
        name: [x for x in files if x[1].startswith(f"{path}/")]
        for name, (_, files) in configs.items()
    }
    named = path.removeprefix(f"{repository.root}/")
    if named in configs and not any(below.values()):
        below = {named: configs[named][1]}
    if not (found := {name: files for name, files in below.items() if files}):
        return [(split, path)]
    usual = [name for name in found if name == named] or [
        name for name in found if configs[name][0] or name == "default"
    ]
    if len(found) > 1 and not usual:
        what = f"the data set has several configs: {some(list(found), 10)}"
        raise UsageError(what, f"Name one, as {repository.root}/{next(iter(found))}.", file=path)
    return [(split or own, file) for own, file in found[[*usual, *found][0]]]


def _files(repository: Repository, config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    start = f"{repository.root}/{config.get('data_dir') or ''}".rstrip("/") + "/"
    for entry in listed(config.get("data_files") or []):
        name, globs = (entry["split"], entry["path"]) if isinstance(entry, dict) else (TRAIN, entry)
        for glob in listed(globs):
            pattern = re.sub(r"\*\*/?", "*", glob).removeprefix("./")
            for path in sorted(repository.files):
                own = path.removeprefix(start)
                level = "**" in glob or own.count("/") == pattern.count("/")
                if own != path and level and fnmatchcase(own, pattern):
                    yield WORDS.get(name, name), path
