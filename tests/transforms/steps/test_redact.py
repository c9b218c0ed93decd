"""--redact replaces personal data, and leaves sums, dates and versions alone."""

import json
from collections import Counter

import pytest

from tests import jobs
from tests.dataset.every_recipe import TEMPLATED
from tests.dataset.ledgers import texts, write
from tests.pipelines.test_remove import every_byte

FOUND = {
    "ann.lee+mill@mail.example.org": "EMAIL",
    "203.0.113.77": "IP",
    "2001:db8:85a3::8a2e:370:7334": "IP",
    "+44 20 7946 0958": "PHONE",
    "(202) 555-0143": "PHONE",
    "0490 75 40 81": "PHONE",
    "4111 1111 1111 1111": "CARD",
    "378282246310005": "CARD",
    "DE89 3704 0044 0532 0130 00": "IBAN",
    "GB82WEST12345698765432": "IBAN",
    "AKIA" + "IOSFODNN7EXAMPLE": "SECRET",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIB+a/c=\n-----END RSA PRIVATE KEY-----": "SECRET",
}
INNOCENT = [
    *("version 1.2.3.4", "Chrome/120.0.6099.1", "v10.200.3.4", "Firefox 2.0.0.14", "127.0.0.1"),
    *("2024-02-29 12:30:45", "1999-2004", "1 200 000 people", "12,345,678", "3.14159265358979"),
    *("4111 1111 1111 1112", "ISBN 978-3-16-148410-0", "logo@2x.png", "std::vector", "a[1:2:3]"),
    *("<<100-20-30=50>>", "500+1200000", "1700000000000"),
]


def redacted(tmp_path, given, kinds="all"):
    path = write(tmp_path / "a.jsonl", [{"text": text} for text in given])
    dataset = jobs.build(tmp_path, "documents", path, redact=kinds)
    return texts(jobs.rows(dataset)), dataset.manifest.counts.notes


def test_each_kind_is_found_and_counted_and_nothing_else(tmp_path):
    found, notes = redacted(tmp_path, [f"See {each}." for each in (*FOUND, *INNOCENT)])
    assert found == [f"See {each}." for each in (*map("<{}>".format, FOUND.values()), *INNOCENT)]
    assert notes["phone numbers redacted"] == 3 and sum(notes.values()) == len(FOUND)
    assert redacted(tmp_path, [" ".join(list(FOUND)[:2])], "ip")[0] == [f"{next(iter(FOUND))} <IP>"]


@pytest.mark.parametrize("recipe", ["chat", "classify", "tag"])
def test_no_file_of_the_dataset_has_it_and_nor_have_the_bad_rows(tmp_path, recipe):
    said = "Write to\nann@mill.example or\n+44 20 7946 0958"
    row = {"text": said, "label": 0, "words": ["ann@mill.example"], "tags": ["O"]}
    row["messages"] = [{"role": role, "content": said} for role in ("user", "assistant")]
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps(row)[:-9]}\n")
    options = TEMPLATED if recipe == "chat" else {"tokenizer": "chars"}
    dataset = jobs.build(tmp_path, recipe, path, redact="all", on_error="skip", **options)
    assert "<EMAIL>" in str(jobs.rows(dataset)).replace(" ", "")
    assert b"<PHONE>" in (stored := every_byte(dataset)) and b"ann@" not in stored
    assert b"7946" not in stored


def test_real_files(tmp_path, real):
    rows = list(map(json.loads, (real / "pii" / "synthetic.jsonl").read_text().splitlines()))
    found, _ = redacted(tmp_path, texts(rows))
    spans = [(x, text) for row, text in zip(rows, found, strict=True) for x in row["spans"]]
    caught = Counter(span["kind"] for span, text in spans if span["value"] not in text)
    total = Counter(span["kind"] for span, _ in spans)
    least = {"EMAIL_ADDRESS": 99, "CREDIT_CARD": 95, "IBAN_CODE": 90, "IP_ADDRESS": 80}
    shares = {kind: 100 * caught[kind] / total[kind] for kind in (*least, "PHONE_NUMBER")}
    assert all(shares[kind] >= least.get(kind, 60) for kind in shares), shares
    sums = map(json.loads, (real / "tables/jsonl/gsm8k_test.jsonl").read_text().splitlines())
    given = [f"{row['question']}\n{row['answer']}" for row in sums]
    assert sum(a != b for a, b in zip(given, redacted(tmp_path, given)[0], strict=True)) <= 5
