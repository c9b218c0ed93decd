"""examples/curate.toml, from a crawl to tokens in a tokenizer of its own."""

import json

import pytest

from corpusmill.dataset.dataset import Dataset
from tests import jobs
from tests.conftest import ROOT
from tests.dataset.ledgers import verified, whole, write
from tests.transforms.readers.test_warc_files import members, page, record
from tests.transforms.steps.models import train_classifier
from tests.transforms.steps.test_curation import GERMAN, PROSE

FOOTER = "Write to the miller at ann@mill.example for a visit to the mill."


def article(number):
    """PROSE with every third word changed, so that no two articles are alike."""
    mark = chr(ord("a") + number) * 2
    lines = (line.split() for line in PROSE.splitlines())
    return [" ".join(f"{mark}{x}" if n % 3 == 1 else x for n, x in enumerate(y)) for y in lines]


@pytest.mark.slow
def test_every_step_takes_its_share(tmp_path):
    pages = {f"http://mill.example/{n}": [*article(n), FOOTER] for n in range(6)}
    pages["http://spam.example/"] = article(7)
    pages["http://mill.example/de"] = [GERMAN]
    pages["http://mill.example/short"] = [" ".join(article(8)[0].split()[:40])]
    pages["http://mill.example/copy"] = [*article(0), FOOTER]
    pages["http://mill.example/near"] = [*article(0), FOOTER, "It was last changed in May."]
    crawl = (record(page("</p><p>".join(lines)), url=url) for url, lines in pages.items())
    (tmp_path / "crawl").write_bytes(members(crawl))
    (tmp_path / "blocked").write_text("spam.example\n")
    write(tmp_path / "evaluation.jsonl", [{"question": "Which river turns the wheel of the mill?"}])
    train_classifier(tmp_path)
    job = (ROOT / "examples" / "curate.toml").read_text()
    (tmp_path / "curate.toml").write_text(job.replace(":hq", ":prose"))

    for command in job.splitlines()[3:6]:
        ran = jobs.cli(*command.split()[2:], "--workers=2", cwd=tmp_path)
        assert ran.returncode == 0, ran.stderr
    curated = verified(Dataset.find(str(tmp_path / "curated")))
    once = "blocked url", "language", "gopher-quality: min_words", "duplicate", "near duplicate"
    dropped = curated.manifest.counts.rows_dropped
    assert dropped == dict.fromkeys(once, 1) | {"top": 3}
    assert curated.manifest.counts.notes["repeated lines removed"] == 5
    rows = jobs.rows(curated)
    assert "ann@" not in json.dumps(rows) and {"url", "language", "quality"} < rows[0].keys()
    tokens = verified(Dataset.find(str(tmp_path / "tokens")))
    assert whole(tokens) == [{"text": row["text"]} for row in rows]
