"""--block-urls, and --filter code."""

import pytest

from corpusmill.schemas.errors import CorpusmillError, DataError
from tests import jobs
from tests.dataset.ledgers import entries, write

BLOCKED = [
    *("http://spam.example/", "HTTPS://a.b.Spam.example:8443/x?y", "https://u:p@spam.example."),
    *("spam.example:80/a", "https://www.mill.example/ads", "http://mill.example/ads/1.html"),
    *("http://bücher.example/", "http://203.0.113.7/a"),
]
PASSED = ["http://nospam.example/", "http://spam.example.org/", "http://mill.example/adsense", None]
DOMAINS, URLS = "spam.example\nxn--bcher-kva.example\n203.0.113.7\n", "mill.example/ads/\n"
SAVED = {
    "UT1": {"ads/domains": DOMAINS, "ads/urls": URLS, "ads/usage": "black list of ads\n"},
    "one file": {"list.txt": f"\ufeff# Ours\r\n\r\n{DOMAINS.upper()}https://www.{URLS}"},
    "hosts": {"hosts": "".join(f"0.0.0.0 {x} # why\n" for x in DOMAINS.split()) + URLS},
}


def blocking(tmp_path, files, **options):
    for name, text in files.items():
        (path := tmp_path / "list" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    if not (pages := tmp_path / "a.jsonl").exists():
        write(pages, [{"text": "t", "url": url} for url in BLOCKED + PASSED])
    return jobs.build(tmp_path, "documents", pages, block_urls=tmp_path / "list", **options)


@pytest.mark.parametrize("form", SAVED)
def test_what_is_under_a_listed_name_goes(tmp_path, form):
    dataset = blocking(tmp_path, SAVED[form])
    assert [row["url"] for row in jobs.rows(dataset)] == PASSED
    assert [entries(dataset)[1][key] for key in ("fate", "detail")] == [
        "blocked url",
        "spam.example",
    ]


def test_a_wrong_list_is_refused_and_a_changed_one_is_noticed(tmp_path):
    for text, why in ("# Nothing\n", "has no domain"), ("Once upon a time\n", "line 1: most lines"):
        with pytest.raises(DataError, match=why):
            blocking(tmp_path, {"list.txt": text})
    out = blocking(tmp_path, {"list.txt": DOMAINS}).folder
    with pytest.raises(CorpusmillError, match="content of --block-urls differs"):
        blocking(tmp_path, {"list.txt": URLS}, output=out)


def test_the_rules_for_code(tmp_path):
    sound = "def grind(sack):\n    return sack.flour\n"
    files = [sound, sound * 50 + "x" * 1001, ("y" * 150 + "\n") * 3, "[{}],\n" * 20 + "a"]
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in files])
    fates = [x["fate"] for x in entries(jobs.build(tmp_path, "documents", path, filter="code"))]
    rules = "max_line_length", "max_mean_line_length", "min_alphanumeric"
    assert fates == ["written", *(f"code: {rule}" for rule in rules)]
