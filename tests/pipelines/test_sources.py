"""Mixtures, judged by the rows that come back: with the bytes tokenizer, a token is a character."""

import errno
import json
import random
import re
from collections import Counter
from itertools import permutations
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest

import corpusmill
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from tests import jobs
from tests.conftest import ROOT
from tests.pipelines.samples import write_jsonl


def write(path, column, texts, **more):
    path.write_text("".join(json.dumps({column: text, **more}) + "\n" for text in texts))
    return path


def texts(mark, count):
    chance = random.Random(mark)
    return [f"{mark}{n:04} " + "x" * chance.randrange(60) for n in range(count)]


WEB, CODE = texts("w", 1500), texts("c", 150)


@pytest.fixture
def pair(tmp_path):
    def sources(web=None, code=None):
        tables = [
            {"name": "web", "input": tmp_path / "web.jsonl", "weight": web},
            {"name": "code", "input": tmp_path / "code.jsonl", "text": "content", "weight": code},
        ]
        return [{key: value for key, value in table.items() if value} for table in tables]

    write(tmp_path / "web.jsonl", "text", WEB)
    write(tmp_path / "code.jsonl", "content", CODE)
    return sources


def mix(tmp_path, sources, **options):
    options = {"tokenizer": "bytes", "packing": "none"} | options
    return jobs.build(tmp_path, "lm", (), source=sources, **options)


def written(dataset, split="train"):
    return [row["text"] for row in jobs.rows(dataset, split)]


def tokens(rows, mark):
    return sum(len(row) for row in rows if row[0] == mark)


def test_with_no_weights_each_row_is_taken_once_and_the_sources_alternate(tmp_path, pair):
    dataset = mix(tmp_path, pair())
    rows = written(dataset)
    assert [row for row in rows if row[0] == "w"] == WEB
    assert [row for row in rows if row[0] == "c"] == CODE
    for tenth in np.array_split(rows, 10):
        assert 10 <= sum(row[0] == "c" for row in tenth) <= 20
    assert [each.epochs for each in dataset.manifest.counts.sources.values()] == [1, 1]


@pytest.mark.parametrize("size", [21_268, 4000, "20K", "0.15M"])
def test_the_shares_are_met_by_a_sample_or_by_repeats(tmp_path, pair, size):
    dataset = mix(tmp_path, pair(3, 1), tokens=size)
    rows, counts = written(dataset), dataset.manifest.counts
    total = {21_268: 4 * tokens(CODE, "c"), 4000: 4000, "20K": 20_000, "0.15M": 150_000}[size]
    for name, share, given in ("web", 0.75, WEB), ("code", 0.25, CODE):
        own, got = counts.sources[name], tokens(rows, name[0])
        assert got == pytest.approx(share * total, rel=0.003)
        assert (own.tokens_written, own.train_tokens, own.rows_read) == (got, got, len(given))
        assert own.epochs == pytest.approx(got / tokens(given, name[0]), abs=1e-6)
        seen = Counter(row[:5] for row in rows if row[0] == name[0])
        assert set(seen.values()) <= {int(own.epochs), int(own.epochs) + 1}
        assert own.rows_written == seen.total()
        assert own.rows_dropped.get("not sampled", 0) == len(given) - len(seen)
        assert own.notes.get("repeated rows", 0) == seen.total() - len(seen)
    for fifth in np.array_split(rows, 5):
        assert tokens(fifth, "c") / sum(map(len, fifth)) == pytest.approx(0.25, abs=0.06)
    assert any("epochs" in text for text in dataset.manifest.builds[0].notices) == (size == "0.15M")
    assert jobs.main("verify", dataset.folder).returncode == 0


def test_the_ledger_has_the_sample_and_each_copy(tmp_path, pair):
    write(tmp_path / "code.jsonl", "content", CODE, key="k")
    web, code = pair(1, 1)
    dataset = mix(tmp_path, [web, code | {"id": "key"}], tokens="25K", shuffle=True)
    entries = pq.read_table(Path(dataset.folder, "ledger")).to_pylist()
    rows = written(dataset)
    assert sorted(n for each in entries for n in each["records"]) == list(range(len(rows)))
    for entry, text in zip(entries, WEB + CODE, strict=True):
        assert all(text.startswith(rows[number]) for number in entry["records"])
        assert entry["fate"] == ("written" if entry["records"] else "not sampled")
        assert entry["copies"] in ([[], [0]] if text[0] == "w" else [[0, 1], [0, 1, 2]])
        assert entry["id"] == ("k" if text[0] == "c" else None)


def test_the_sample_follows_the_seed_and_spans_the_source(tmp_path, pair):
    samples = [
        {int(row[1:5]) for row in written(dataset) if row[0] == "w"}
        for dataset in (mix(tmp_path, pair(1, 1), tokens="10K", seed=seed) for seed in (0, 1))
    ]
    assert len(samples[0] & samples[1]) < len(samples[0]) / 4
    for sample in samples:
        assert np.bincount(np.array(list(sample)) // 500).min() > len(sample) / 5


@pytest.mark.parametrize(
    "options",
    [
        {"packing": "concat", "length": 64, "tail": "drop", "tokens": "30K"},
        {"packing": "best-fit", "length": 48, "too_long": "drop", "tokens": "50K", "shuffle": True},
        {"tokenizer": "whitespace", "dedup": True, "holdout": "test=0.1", "tokens": 678},
    ],
)
def test_the_bytes_do_not_depend_on_the_part_size(tmp_path, pair, options):
    whole, parts = (
        mix(tmp_path, pair(0.6, 0.4), block_size=5000, part_size=size, **options)
        for size in ("1MB", 12_000)
    )
    assert jobs.shard_bytes(whole) == jobs.shard_bytes(parts)
    assert whole.manifest.counts == parts.manifest.counts
    counts = whole.manifest.counts
    assert counts.shares()["web"] == pytest.approx(0.6, rel=0.01)
    for reasons in "rows_dropped", "tokens_dropped":
        each = (Counter(getattr(source, reasons)) for source in counts.sources.values())
        assert sum(each, Counter()) == getattr(counts, reasons)


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_workers(tmp_path, pair):
    options = {"packing": "concat", "length": 64, "tokens": "40K", "dedup": True}
    job = {"recipe": "lm", "source": pair(1, 1), "tokenizer": "bytes", **options}
    expected = jobs.shard_bytes(mix(tmp_path, pair(1, 1), **options))
    for workers, size in (1, "1MB"), (3, 7000):
        corpusmill.build(job, output=tmp_path / str(workers), workers=workers, part_size=size)
        assert jobs.shard_bytes(Dataset.find(str(tmp_path / str(workers)))) == expected


@pytest.mark.parametrize("size", [3000, 50_000])
def test_a_long_document_is_cut_to_meet_its_share(tmp_path, pair, size):
    (tmp_path / "book.txt").write_text(book := "b" + "ook " * 2500)
    sources = [pair(1)[0], {"name": "book", "input": tmp_path / "book.txt", "weight": 1}]
    rows = written(mix(tmp_path, sources, tokens=size))
    whole, rest = divmod(size // 2, len(book))
    assert [row for row in rows if row[0] == "b"] == [book] * whole + [book[:rest]]


def test_a_share_that_whole_rows_cannot_meet_gets_a_notice(tmp_path):
    file = write(tmp_path / "pairs.jsonl", "inputs", ["q" * 99] * 9, targets="a")
    sources = [{"name": name, "input": file, "weight": w} for name, w in (("a", 7), ("b", 3))]
    dataset = jobs.build(tmp_path, "seq2seq", (), source=sources, tokenizer="bytes", tokens=400)
    assert (
        "75.00% of train's tokens, for a weight of 70.00%" in dataset.manifest.builds[0].notices[0]
    )


def test_dedup_decontamination_and_holdouts_span_the_sources_and_come_first(tmp_path, pair):
    exam = "one two three four five six seven eight nine ten eleven twelve"
    write(tmp_path / "web.jsonl", "text", [*WEB, f"w {exam}"])
    write(tmp_path / "code.jsonl", "content", [*CODE, *WEB[:20], f"c {exam}"])
    options = {"dedup": True, "decontaminate": write(tmp_path / "exam.jsonl", "q", [exam])}
    dataset = mix(tmp_path, pair(1, 1), tokens="30K", holdout="test=0.2", **options)
    sources, test = dataset.manifest.counts.sources, written(dataset, "test")
    assert sources["code"].rows_dropped == {"duplicate": 20, "contaminated": 1}
    assert sources["web"].rows_dropped.keys() == {"not sampled", "contaminated"}
    assert sources["code"].epochs > 3
    assert not {row[:5] for row in test} & {row[:5] for row in written(dataset)}
    assert test == written(mix(tmp_path, pair(), holdout="test=0.2", **options), "test")
    assert len(set(test)) == len(test)


def test_near_dedup_reads_each_source_by_its_own_column(tmp_path, pair):
    words = " ".join(map("".join, permutations("abcde")))
    write(tmp_path / "web.jsonl", "text", [f"web {words}"])
    write(tmp_path / "code.jsonl", "content", [f"code {words}", "something else altogether"])
    dataset = mix(tmp_path, pair(), near_dedup=True)
    assert dataset.manifest.counts.sources["code"].rows_dropped == {"near duplicate": 1}
    assert sorted(written(dataset)) == ["something else altogether", f"web {words}"]


def test_ids_mix_with_text(tmp_path, pair):
    write(tmp_path / "code.jsonl", "ids", [[99, 100, 101]])
    dataset = mix(tmp_path, [pair()[0], pair()[1] | {"text": "text", "ids": "ids"}])
    assert dataset.manifest.counts.sources["code"].tokens_written == 3
    assert len(written(dataset)) == len(WEB) + 1


def test_each_source_has_its_own_reading_and_steps_from_a_job_file(tmp_path):
    (tmp_path / "zh.txt").write_bytes("你好\n再见了\n".encode("gbk"))
    (tmp_path / "t.csv").write_text("body,score\nlow,1\nhigh,9\nhigher,9\n")
    (tmp_path / "held.txt").write_text("held")
    (tmp_path / "job.toml").write_text(
        """
        recipe = "lm"
        output = "out"
        tokenizer = "bytes"
        packing = "none"
        where = "text <> 'HIGHER'"
        [[source]]
        name = "zh"
        input = "zh.txt"
        encoding = "gbk"
        document = "line"
        [[source]]
        name = "good"
        input = "*.csv"
        [[source.step]]
        where = "score > 5"
        [[source.step]]
        set = "text=upper(body)"
        [[source]]
        name = "poor"
        input = "t.csv"
        step = [{ where = "score < 5" }, { set = "text=body" }]
        [[source]]
        name = "exam"
        split.test = "held.txt"
        """
    )
    dry = jobs.main("run", tmp_path / "job.toml", "--dry-run")
    assert not (tmp_path / "out").exists()
    with jobs.in_process():
        ran = jobs.main("run", tmp_path / "job.toml")
    line = "source   zh    15 tokens,  68.2% of train, 1.00 epochs"
    assert line in ran.stderr
    assert line in dry.stdout
    dataset = Dataset.find(str(tmp_path / "out"))
    assert sorted(written(dataset)) == ["HIGH", "low", "你好", "再见了"]
    assert written(dataset, "test") == ["held"]
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["counts"]["sources"]["good"]["rows_dropped"] == {"where": 2}
    assert manifest["job"]["source"][2] == {
        "name": "poor",
        "step": ["where=score < 5", "set=text=body"],
    }
    assert "of zh: 68.2% of train" in jobs.main("inspect", tmp_path / "out").stdout


def test_a_dry_run_estimates_the_mixture(tmp_path, pair):
    (tmp_path / "job.toml").write_text(
        'recipe = "lm"\noutput = "out"\ntokenizer = "bytes"\nlength = 64\ntokens = "60K"\n'
        '[[source]]\nname = "web"\ninput = "web.jsonl"\nweight = 1\n'
        '[[source]]\nname = "code"\ninput = "code.jsonl"\ntext = "content"\nweight = 1\n'
    )
    found = json.loads(jobs.main("run", tmp_path / "job.toml", "--dry-run", "--json").stdout)
    assert found["sources"]["code"]["epochs"] == pytest.approx(30_000 / tokens(CODE, "c"))
    built = mix(tmp_path, pair(1, 1), packing="concat", length=64, tokens="60K")
    assert found["records"] == pytest.approx(built.manifest.counts.records, rel=0.02)


@pytest.mark.parametrize(
    ("recipe", "file", "options"),
    [
        ("chat", "chats.jsonl", {"chat_template": "mill_chat.jinja", "length": 200}),
        ("preference", "preferences.jsonl", {"chat_template": "mill_chat.jinja", "length": 120}),
        ("tag", "names.conll", {"length": 50}),
        ("seq2seq", "phrases.tsv", {"inputs": "1", "targets": "2", "length": "12,12"}),
        (
            "classify",
            "news.csv",
            {"text": "content with title", "label": "use_label", "length": 50},
        ),
    ],
)
def test_other_recipes_weigh_the_tokens_that_they_write(
    tmp_path, monkeypatch, recipe, file, options
):
    monkeypatch.chdir(ROOT / "examples" / "data")
    sources = [{"name": name, "input": file, "weight": w} for name, w in (("a", 1), ("b", 3))]
    dataset = jobs.build(
        tmp_path, recipe, (), source=sources, tokenizer="bytes", tokens="40K", **options
    )
    found = [each.tokens_written for each in dataset.manifest.counts.sources.values()]
    assert found == pytest.approx([10_000, 30_000], rel=0.01)


def test_an_addition_joins_an_unweighted_mixture_and_a_weighted_one_refuses_it(tmp_path, pair):
    plain, weighted = mix(tmp_path, pair()), mix(tmp_path, pair(1, 1), tokens=9000)
    before = jobs.shard_bytes(weighted)
    assert (
        mix(tmp_path, pair(1, 1), tokens=9000, output=weighted.folder).manifest == weighted.manifest
    )
    more = {"input": [tmp_path / "code.jsonl", write(tmp_path / "new.jsonl", "content", ["c!"])]}
    grown = mix(tmp_path, [pair()[0], pair()[1] | more], output=plain.folder)
    assert written(grown) == [*written(plain), "c!"]
    assert grown.manifest.counts.sources["code"].tokens_written == tokens(CODE, "c") + 2
    for sources, message in [
        ([pair(1, 1)[0], pair(1, 1)[1] | more], "weighted mixture.*new.jsonl"),
        (pair(1, 2), "the sources were"),
    ]:
        with pytest.raises(CorpusmillError, match=message):
            mix(tmp_path, sources, tokens=9000, output=weighted.folder)
    assert jobs.shard_bytes(weighted) == before


def test_a_file_in_two_sources_is_refreshed_in_both(tmp_path):
    file = write(tmp_path / "rows.jsonl", "text", ["a1", "b1"])
    sources = [{"name": n, "input": file, "where": f"text LIKE '{n}%'"} for n in "ab"]
    folder = mix(tmp_path, sources).folder
    write(file, "text", ["a1", "b2", "b3"])
    dataset = mix(tmp_path, sources, output=folder, refresh=True)
    assert sorted(written(dataset)) == ["a1", "b2", "b3"]
    assert [each.train_tokens for each in dataset.manifest.counts.sources.values()] == [2, 4]
    assert jobs.main("verify", folder).returncode == 0


def test_a_failed_mixture_carries_on_to_the_same_bytes(tmp_path, pair):
    options = {"tokens": "30K", "part_size": 30_000, "output": tmp_path / "out"}
    full = OSError(errno.ENOSPC, "No space left on device")
    failing = mock.patch("corpusmill.transforms.mix.load_window", side_effect=full)
    with failing, pytest.raises(CorpusmillError):
        mix(tmp_path, pair(1, 1), **options)
    with mock.patch("corpusmill.transforms.tokenize.prepare_rows", side_effect=AssertionError):
        resumed = mix(tmp_path, pair(1, 1), **options)
    fresh = mix(tmp_path, pair(1, 1), tokens="30K")
    assert jobs.shard_bytes(resumed) == jobs.shard_bytes(fresh)
    assert resumed.manifest.counts == fresh.manifest.counts


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"where": "length(content) > 999"}, {}, "'code' has no tokens left"),
        ({}, {"tokens": "2B"}, "over 1,000 epochs"),
    ],
)
def test_a_mixture_that_cannot_be_made_publishes_nothing(tmp_path, pair, change, options, message):
    web, code = pair(1, 1)
    with pytest.raises(DataError, match=message):
        mix(tmp_path, [web, code | change], output=tmp_path / "out", **options)
    assert not list(Path(tmp_path).glob("out/manifest*"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"name": "web"}, {}, "two sources are named 'web'"),
        ({"name": None}, {}, "source 2 has no fit name"),
        ({"weight": None}, {}, "'code' has no weight"),
        ({"weight": 0}, {}, "cannot be 0"),
        ({"weight": "70%"}, {}, "cannot be '70%'"),
        ({"input": []}, {}, "a weight and no input"),
        ({"weight": None, "input": [], "split": {"train": "a"}}, {}, "'code' has no weight"),
        ({"wieght": 1}, {}, "Did you mean weight"),
        ({"length": 8}, {}, "cannot have 'length'"),
        ({"dedup": True}, {}, "cannot have 'dedup'"),
        ({"near-dedup": True}, {}, "cannot have 'near_dedup'"),
        ({"document": "page"}, {}, "in the source 'code', --document cannot be"),
        ({"text": "text", "inputs": "content", "targets": "content"}, {}, "rows of one kind"),
        ({}, {"tokens": "2GB"}, "such as 500000"),
        ({}, {"input": "more.txt"}, "files outside them"),
        ({}, {"source": ["web.jsonl"]}, r"\[\[source\]\] table"),
        ({}, {"source": [], "input": "a.txt", "tokens": 5}, "size of a mixture"),
        ({}, {"recipe": "bert"}, "cannot mix sources"),
    ],
)
def test_a_wrong_source_is_refused_before_launch(tmp_path, pair, change, options, message):
    web, code = pair(1, 1)
    job = {"recipe": "lm", "tokenizer": "bytes", "source": [web, code | change]} | options
    with pytest.raises(UsageError, match=message):
        corpusmill.build(job, output=tmp_path / "out")


def two_sources(tmp_path, web=None, books=None, **options):
    sizes = {"web": (200, web or {}), "books": (10, books or {})}
    tables = [{"name": name, "input": tmp_path / name, **own} for name, (_, own) in sizes.items()]
    for name, (count, _) in sizes.items():
        if not (tmp_path / name).exists():
            write_jsonl(tmp_path / name / "1.jsonl", [f"{name[0]}{n:09}" for n in range(count)])
    return jobs.build(tmp_path, "lm", (), source=tables, tokenizer="bytes", **options)


def test_weights_that_would_waste_a_source_are_refused_and_the_sizes_offered_work(tmp_path):
    weights = {"web": {"weight": 0.5}, "books": {"weight": 0.5}}
    with pytest.raises(
        CorpusmillError, match=r"'books' has only 100 tokens.* 95% of the source 'web'"
    ) as said:
        two_sources(tmp_path, **weights)
    sizes = re.findall(r"tokens = (\d+)", said.value.fix)
    found = [
        two_sources(tmp_path, tokens=size, **weights).manifest.counts.sources for size in sizes
    ]
    assert [[each[name].epochs for name in weights] for each in found] == [[0.05, 1], [1, 20]]


def test_epochs_take_what_was_asked_for_and_take_additions(tmp_path):
    options = {"web": {"epochs": 0.25}, "books": {"epochs": 2}, "output": tmp_path / "out"}
    two_sources(tmp_path, **options)
    write_jsonl(tmp_path / "books" / "2.jsonl", ["b-later"])
    found = Counter(row["text"] for row in jobs.rows(two_sources(tmp_path, **options)))
    assert {count for text, count in found.items() if text[0] == "b"} == {2} and found["b-later"]
    assert sum(count for text, count in found.items() if text[0] == "w") == 50


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"web": {"epochs": 0}}, "cannot be 0"),
        ({"web": {"epochs": "2"}}, "no quotes"),
        ({"web": {"epochs": 2}, "books": {"weight": 1}}, "both weights and epochs"),
        ({"web": {"epochs": 2}, "tokens": 9}, "tokens and epochs"),
    ],
)
def test_epochs_that_cannot_be_are_refused(tmp_path, options, said):
    with pytest.raises(CorpusmillError, match=said):
        two_sources(tmp_path, **options)
