"""--vocab DATASET/assets/vocab.txt: the rows must become ids as that dataset's did."""

from corpusmill import storage
from corpusmill.dataset.dataset import Dataset, has_manifest
from corpusmill.schemas.errors import UsageError
from corpusmill.schemas.manifest import ASSETS
from corpusmill.schemas.options import flag
from corpusmill.transforms.engine.materials import Materials
from corpusmill.transforms.recipes.recipe import Recipe
from corpusmill.transforms.tokenizers import VOCABULARY

_SWITCHES = "lowercase", "parse_special_tokens"
_FILES = {"stop_words": "stop_words.txt", "user_dict": "user_dict.txt"}


def check_borrowed_vocabulary(recipe: Recipe, materials: Materials) -> dict[str, tuple[str, str]]:
    """Refuses other options than the lender's.

    Returns the label files that the build must arrive at too: by name, their path and sha256.
    """
    options, spec = recipe.tokenizer_options(), materials.spec
    path = storage.absolute(options.vocab) if options and options.vocab else ""
    folder = path.removesuffix(f"/{ASSETS}/{VOCABULARY}")
    lender = Dataset.find(folder) if folder != path and has_manifest(folder) else None
    if not (lender and spec and (theirs := lender.manifest.tokenizer)):
        return {}
    wanted = [f"--tokenizer {theirs.kind}"] * (theirs.kind != spec.kind)
    for name in _SWITCHES:
        if bool(was := theirs.settings.get(name)) != bool(spec.settings.get(name)):
            wanted.append(f"{'' if was else 'no '}{flag(name)}")
    for name, file in _FILES.items():
        if (was := lender.manifest.sources.get(file)) != materials.digests.get(file):
            wanted.append(f"{flag(name)} {folder}/{ASSETS}/{file}" if was else f"no {flag(name)}")
    labels = {
        file.name: (lender.path(file), file.sha256)
        for file in lender.manifest.files
        if file.name.endswith(".labels.txt") and not _holds_numbers(lender, file.name)
    }
    if wanted:
        keep = f" --labels {min(labels.values())[0]} keeps its labels' ids." if labels else ""
        what = (
            "this vocabulary's dataset was built with other options, so words would get other ids"
        )
        raise UsageError(
            what, f"Give {' and '.join(wanted)}.{keep} Or use --like {folder}.", file=path
        )
    return {} if getattr(recipe, "labels", None) else labels


def _holds_numbers(dataset: Dataset, name: str) -> bool:
    """Labels that are integers keep their values in any build."""
    lines = dataset.assets[name.removeprefix(f"{ASSETS}/")].split()
    return lines == [b"%d" % number for number in range(len(lines))]
