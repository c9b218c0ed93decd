"""`remove` and `build --refresh`, judged by the rows that come back and the bytes that stay."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusmill
from corpusmill import storage
from corpusmill.dataset.dataset import Dataset
from corpusmill.schemas.errors import CorpusmillError, UsageError
from corpusmill.transforms import ledger
from tests import jobs
from tests.dataset.ledgers import (
    LM,
    digests,
    documents,
    entries,
    lm,
    ran,
    refused,
    texts,
    traced,
    verified,
    whole,
    write,
)
from tests.transforms.recipes.test_provenance import CASES

A, B = documents("a", 40), documents("b", 10)


def every_byte(dataset):
    return b"".join(path.read_bytes() for path in Path(dataset.folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=max(settings().max_examples // 40, 1))
@given(st.randoms(use_true_random=True))
def test_each_recipe_traces_its_records_and_gives_up_rows(tmp_path_factory, case, chance):
    tmp_path, (recipe, make, options) = tmp_path_factory.mktemp("case"), CASES[case]
    rows = [make(n, size) for n, size in enumerate([1, 2, *chance.choices(range(1, 41), k=20)])]
    path = write(tmp_path / "rows.jsonl", rows)
    if recipe == "sparse":
        values = ("".join(f" {index}:0.5" for index in row["indices"]) for row in rows)
        lines = [f"{r['label']} qid:{r['qid']}{x}" for r, x in zip(rows, values, strict=True)]
        path = write(tmp_path / "rows.libsvm", lines)
    size = 6 if "batch_size" in options else 100
    dataset = jobs.build(tmp_path, recipe, path, shuffle=True, shards=3, block_size=size, **options)

    def holds(lines):
        found = whole(verified(dataset))
        assert len(found) == len(lines)
        for back, line in zip(found, lines, strict=True):
            assert back | rows[line - 1] == back

    written = [each["line"] for each in entries(dataset) if each["fate"] == "written"]
    holds(written)
    gone = chance.sample(written, chance.randrange(1, len(written)))
    ran("remove", dataset.folder, *(f"--file={path}:{line}" for line in gone))
    holds([line for line in written if line not in gone])


def test_ctrl_and_bert_trace_their_records_and_refuse_a_removal(tmp_path):
    words = [[f"w{n}x{k}" for k in range(12)] for n in range(6)]
    rows = [{"text": f"{' '.join(each[:6])}\n{' '.join(each[6:])}"} for each in words]
    path = write(tmp_path / "a.jsonl", rows)
    for recipe, options in ("ctrl", {"control_code": "w0x0"}), ("bert", {}):
        options |= {"tokenizer": "whitespace", "length": 16, "shuffle": True}
        dataset = verified(jobs.build(tmp_path, recipe, path, **options))
        for number, record in enumerate(corpusmill.records(dataset.folder)):
            ids = record["output"] if recipe == "ctrl" else record["input_ids"]
            if recipe == "bert":
                ids = ids.copy()
                ids[record["masked_lm_positions"]] = record["masked_lm_ids"]
            pieces = map(dataset.kit.tokenizer.piece, ids.tolist())
            lines = {int(piece[1]) + 1 for piece in pieces if piece.startswith("w")}
            assert {row["line"] for row in traced(dataset, "--record", number)} == lines
        said = refused("remove", dataset.folder, "--file", f"{path}:2")
        assert f"{recipe} cannot give up a row: {dataset.recipe.cannot_remove}" in said


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "gzip", "shuffle": True},
        {"container": "parquet", "packing": "best-fit", "length": 40},
        {"container": "arrayrecord"},
        {"container": "megatron", "length": None},
    ],
    ids=lambda options: options.get("container") or options.get("compression") or "tfrecord",
)
def test_a_row_goes_and_only_its_shards_change(tmp_path, monkeypatch, options):
    monkeypatch.setattr(ledger, "FILE_ROWS", 16)
    before = lm(tmp_path, path := write(tmp_path / "a.jsonl", A), shards=8, **options)
    path.unlink()
    [row], ends, passed = traced(before, "--id", "a8"), {}, 0
    for shard in before.shards():
        ends[shard.name] = range(passed, passed := passed + shard.records)
    ran("remove", before.folder, "--id", "a8")
    after = verified(before)
    changed = {name for name, _ in digests(after).items() - digests(before).items()}
    assert changed == {name for name, held in ends.items() if set(held) & set(row["records"])}
    assert texts(whole(after)) == texts(A[:8] + A[9:])
    if not options.get("shuffle"):
        assert sorted(texts(jobs.rows(after))) == sorted(texts(A[:8] + A[9:]))
    assert traced(after, "--id", "a8") == [row | {"fate": "removed", "split": None, "records": []}]
    counts = after.manifest.counts
    assert (counts.rows_dropped, counts.tokens_dropped) == ({"removed": 1}, {"removed": 29})
    assert after.manifest.builds[-1].removal.rows == 1


def test_the_text_is_in_no_file_and_later_additions_keep_the_id_out(tmp_path):
    bad = {"id": "bad", "text": ["private words"]}
    first = write(tmp_path / "a.jsonl", [*A, bad, '{"id": "a3", broken', {"id": "other"}])
    options = LM | {"on_error": "skip", "output": tmp_path / "out"}
    dataset = jobs.build(tmp_path, "lm", first, **options)
    assert b"private words" in every_byte(dataset) and b"<a1:xyz>" in every_byte(dataset)
    (ids := tmp_path / "ids.txt").write_bytes("\ufeffa1\r\n\r\nbad\r\na3\r\n".encode())
    said = ran("remove", dataset.folder, "--ids", ids).stderr
    assert f"add --file {first}:42" in " ".join(said.split())
    later = write(tmp_path / "b.jsonl", [*B, A[1], bad])
    grown = verified(jobs.build(tmp_path, "lm", [first, later], **options))
    assert b"private words" not in every_byte(grown) and b"<a1:xyz>" not in every_byte(grown)
    rejects = (tmp_path / "out" / "rejects.jsonl").read_text().splitlines()
    assert [json.loads(line)["line"] for line in rejects] == [42, 43]
    assert [row["fate"] for row in traced(grown, "--id", "a1")] == ["removed"] * 2
    assert texts(whole(grown)) == texts([A[0], A[2], *A[4:], *B])
    assert "gone from" in ran("remove", dataset.folder, "--id", "a1").stderr
    with pytest.raises(UsageError, match="build 2 removed some of its rows"):
        grown.as_of(1)
    assert grown.as_of(2).manifest.splits != grown.manifest.splits
    afresh = jobs.build(tmp_path, "lm", first, overwrite=True, **options)
    assert b"private words" not in every_byte(afresh) and b"<a1:xyz>" not in every_byte(afresh)


def test_a_dry_run_and_an_unknown_id_change_nothing(tmp_path):
    path = write(tmp_path / "a.jsonl", [*A, A[2] | {"id": "again"}])
    dataset = lm(tmp_path, path, dedup=True, tokenizer="whitespace", length=4)
    stored = every_byte(dataset)
    shown = ran("remove", dataset.folder, "--id", "a2", "--dry-run")
    assert "Would remove 2 rows and 1 token" in shown.stdout and f"{path}:3" in shown.stdout
    assert "no row has the id 'a99'" in refused("remove", dataset.folder, "--id=a99")
    assert "no row starts on line 99" in refused("remove", dataset.folder, "--file", f"{path}:99")
    assert every_byte(dataset) == stored


def test_a_file_that_was_removed_stays_out_even_if_it_changes(tmp_path):
    inputs = [write(tmp_path / "a.jsonl", A), write(tmp_path / "b.jsonl", B)]
    options = {"id": None, "shards": 4, "output": tmp_path / "out"}
    dataset = lm(tmp_path, inputs, **options)
    ran("remove", dataset.folder, "--file", inputs[0])
    write(inputs[0], A[:5])
    after = verified(lm(tmp_path, inputs, refresh=True, **options))
    assert after.manifest.shards[0].records == 0
    assert texts(jobs.rows(after)) == texts(whole(after)) == texts(B)
    assert len(list(corpusmill.records(after.folder))) == after.manifest.counts.records


def test_a_mixture_gives_up_every_copy(tmp_path):
    sources = [
        {"name": name, "input": write(tmp_path / f"{name}.jsonl", rows), "weight": 1}
        for name, rows in (("a", A), ("b", B))
    ]
    before = lm(tmp_path, (), source=sources, tokens=1200, packing="none", length=None)
    copies = sum(text.startswith("<b4") for text in texts(jobs.rows(before)))
    ran("remove", before.folder, "--id", "b4")
    after = verified(before)
    assert b"<b4" not in every_byte(after)
    b = after.manifest.counts.sources["b"]
    assert b.rows_dropped == {"removed": copies} and copies > 1
    assert b.train_tokens == b.tokens_written and b.unaccounted() == (0, 0)


@pytest.mark.parametrize("moves", [0, 1, 3])
@pytest.mark.looped
def test_a_removal_that_is_stopped_leaves_the_old_dataset_or_the_new(tmp_path, monkeypatch, moves):
    dataset, rename, done = lm(tmp_path, write(tmp_path / "a.jsonl", A)), storage.rename, []

    def stopping(*paths):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(rename(*paths))

    with monkeypatch.context() as patch:
        patch.setattr(storage, "rename", stopping)
        assert "Stopped" in refused("remove", dataset.folder, "--id", "a0")
    assert texts(whole(verified(dataset))) in (texts(A), texts(A[1:]))
    ran("remove", dataset.folder, "--id", "a0")
    assert texts(whole(verified(dataset))) == texts(A[1:])
    assert not (Path(dataset.folder) / "_work").exists()


def test_refresh_replaces_a_changed_files_rows_in_one_publish(tmp_path):
    a, b = write(tmp_path / "a.jsonl", [*A, "{old"]), write(tmp_path / "b.jsonl", ["{kept", *B])
    options = {"on_error": "skip", "dedup": True, "shuffle": True, "output": tmp_path / "out"}
    lm(tmp_path, a, **options)
    ran("remove", options["output"], "--id", "a1")
    before = lm(tmp_path, [a, b], **options)
    write(a, [*A[:5], {"id": "a5", "text": "edited"}, "{new"])
    with pytest.raises(CorpusmillError, match="Add --refresh"):
        lm(tmp_path, [a, b], **options)
    with pytest.raises(CorpusmillError, match="max-rejects"):
        lm(tmp_path, [a, b], refresh=True, max_rejects="0", **options)
    assert Dataset.find(before.folder) == before

    after = verified(lm(tmp_path, [a, b], refresh=True, **options))
    assert texts(whole(after)) == [*texts([*B, A[0], *A[2:5]]), "edited"]
    assert digests(after)["train-00001.tfrecord"] == digests(before)["train-00001.tfrecord"]
    rejects = (tmp_path / "out" / "rejects.jsonl").read_text().splitlines()
    assert [json.loads(line)["row"] for line in rejects] == ["{kept", "{new"]
    assert [row["fate"] for row in traced(after, "--id", "a5")] == ["written"]
    assert [row["fate"] for row in traced(after, "--id", "a30")] == ["replaced"]
    assert [each.path for each in after.manifest.inputs] == [str(b), str(a)]
    assert (
        jobs.outcome(tmp_path, "lm", [a, b], refresh=True, **LM | options)[1].status == "unchanged"
    )


@pytest.mark.parametrize("step", ["dedup", "near_dedup"])
def test_a_repeat_of_a_replaced_row_comes_back_or_is_named(tmp_path, step):
    one, two, three, four, five = (
        {"id": mark, "text": " ".join(f"{mark}{n}" for n in range(9))} for mark in "vwxyz"
    )
    held = {"a": [one, four], "b": [one, two], "c": [two, three], "d": [four], "e": [five]}
    paths = {name: write(tmp_path / f"{name}.jsonl", rows) for name, rows in held.items()}
    options = LM | {step: True, "output": tmp_path / "out"}
    dataset = jobs.build(tmp_path, "lm", list(paths.values()), **options)
    write(paths["a"], [{"id": "new", "text": "new"}])
    paths.pop("d").unlink()
    _, outcome = jobs.outcome(tmp_path, "lm", list(paths.values()), refresh=True, **options)
    assert texts(whole(verified(dataset))) == [five["text"], "new", *texts([one, two, three])]
    [lost] = (text for text in outcome.notices if "cannot be read again" in text)
    assert lost.startswith("1 row was dropped") and "d.jsonl" in lost


def test_rows_that_no_shard_holds_can_go_and_so_can_every_row(tmp_path):
    a, b = (
        write(tmp_path / "a.jsonl", []),
        write(tmp_path / "b.jsonl", [*B, B[0] | {"id": "again"}]),
    )
    options = {"dedup": True, "output": tmp_path / "out"}
    before = lm(tmp_path, [a, b], **options)
    ran("remove", before.folder, "--id", "again", "--copies", "keep")
    write(a, A[:3])
    after = verified(lm(tmp_path, [a, b], refresh=True, **options))
    assert digests(before).items() < digests(after).items()
    assert texts(whole(after)) == texts([*B, *A[:3]])
    ran("remove", before.folder, "--file", b)
    ran("verify", before.folder, "--round-trip")
    assert "removed" in ran("inspect", before.folder).stdout
    assert len(list(corpusmill.stream(before.folder, batch_size=1, epochs=1))) == 2
    ran("remove", before.folder, "--file", a)
    assert whole(verified(before)) == []
    assert "no records" in ran("head", before.folder).stderr
