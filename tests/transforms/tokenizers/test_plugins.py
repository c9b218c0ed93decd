"""A tokenizer from another package."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from corpusmill.schemas.errors import DataError
from corpusmill.transforms.tokenizers import TOKENIZERS, tokenizer_class
from tests import jobs
from tests.compat.test_old_programs import versions


@pytest.fixture(params=versions("dna_tokenizer.py"), ids=lambda path: path.parent.name)
def site(tmp_path, monkeypatch, request):
    info = tmp_path / "site" / "dna-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: dna\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[corpusmill.tokenizers]\ncodons = dna_tokenizer:Codons")
    shutil.copy(request.param, info.parent)
    monkeypatch.syspath_prepend(info.parent)
    vars(TOKENIZERS).pop("plugins", None)
    yield info.parent
    vars(TOKENIZERS).pop("plugins", None)
    sys.modules.pop("dna_tokenizer", None)


@pytest.fixture
def dataset(site, tmp_path):
    (tmp_path / "genes.txt").write_text("GATTACA\nACGT\n")
    options = {"tokenizer": "codons", "document": "line", "length": 8}
    return jobs.build(tmp_path, "lm", str(tmp_path / "genes.txt"), **options)


def test_one_file_and_an_entry_point_make_a_tokenizer(dataset):
    assert dataset.manifest.tokenizer.kind == "codons"
    assert dataset.manifest.builds[0].counts.tokens_written == 5
    assert jobs.rows(dataset) == [{"text": "GATTACA"}, {"text": "ACGT"}]


@pytest.mark.parametrize("kind", ["planted:Planted", "planted"])
def test_a_manifest_cannot_name_code_to_run(dataset, site, kind):
    (site / "planted.py").write_text("class Planted: ...")
    path = Path(dataset.folder, "manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tokenizer": {"kind": kind}}))
    result = jobs.main("head", dataset.folder)
    assert f"lacks the tokenizer {kind!r}" in result.stderr
    with pytest.raises(DataError, match=r"no tokenizer of the kind .* is installed"):
        tokenizer_class(kind)
    assert "planted" not in sys.modules
