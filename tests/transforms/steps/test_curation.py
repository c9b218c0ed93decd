"""--language, --filter, --decontaminate and --near-dedup, in whole builds."""

import json
import random
import string
from pathlib import Path

import pytest

from corpusmill.schemas import limits
from corpusmill.schemas.errors import CorpusmillError, DataError, UsageError
from corpusmill.transforms.engine import buckets
from corpusmill.transforms.recipes import RECIPES
from corpusmill.transforms.steps import near_dedup
from corpusmill.transforms.steps.near_dedup.minhash import band_keys
from corpusmill.transforms.steps.quality_filter import rules
from tests import jobs
from tests.transforms.readers import reading

STORY = (Path(__file__).parents[3] / "examples/data/mill.txt").read_text()
PROSE = "\n".join(" ".join(each.split()) for each in STORY.split("\n\n")[1:6])
GERMAN = "Die alte Mühle steht am Fluss, und der Müller mahlt dort jeden Morgen das Korn."
CHINESE = "".join(
    "".join(random.Random(n).choices([*map(chr, range(0x4E00, 0x5600))], k=20)) + "。"
    for n in range(8)
)
QUESTION = "A miller grinds sacks of wheat for 12 days and sells half of them at the market."


def write(path, texts, key="text"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({key: text}) + "\n" for text in texts))
    return str(path)


def build(tmp_path, texts, name="in.jsonl", **options):
    return jobs.build(tmp_path, "lm", write(tmp_path / name, texts), tokenizer="bytes", **options)


def kept(dataset, split="train"):
    return [row["text"] for row in jobs.rows(dataset, split)]


def words(seed, count=100):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices(string.ascii_lowercase, k=5)) for _ in range(count))


def test_language_keeps_the_named_ones(tmp_path):
    texts = [
        PROSE,
        GERMAN + "\x85\0\uffff",
        "水車小屋は川のほとりにあります。",
        "這座磨坊在河邊，我們每天都會經過。",
        "12345",
    ]
    dataset = build(tmp_path, texts, language="DE, zh")
    assert kept(dataset) == [texts[1], texts[3]]
    assert dataset.manifest.counts.rows_dropped == {"language": 3}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (PROSE, None),
        (CHINESE, None),
        (CHINESE * 2, "gopher-repetition: max_repeated_5grams"),
        (PROSE + "\n\nRead on." * 3, "gopher-repetition: max_repeated_paragraphs"),
        (PROSE + "\nRead on." * 9, "gopher-repetition: max_repeated_lines"),
        (PROSE + " buy now" * 80, "gopher-repetition: max_top_2grams"),
        (PROSE + " " + PROSE[:400], "gopher-repetition: max_repeated_5grams"),
        (PROSE[:200], "gopher-quality: min_words"),
        ("", "gopher-quality: min_words"),
        (PROSE.replace(" the ", " # the # "), "gopher-quality: max_hashes"),
        (PROSE.replace("\n", "...\n"), "gopher-quality: max_ellipsis_lines"),
        ("- " + PROSE.replace("\n", "\n• "), "gopher-quality: max_bullet_lines"),
        (f"{PROSE} {' '.join(map(str, range(100, 200)))}", "gopher-quality: min_alphabetic_words"),
        (words(0), "gopher-quality: min_english_stop_words"),
        (PROSE + " Lorem ipsum.", "c4: max_lorem_ipsum"),
        (PROSE + " f() { }", "c4: max_curly_brackets"),
        (f"Mr. A. Smith of the {words(0)}. It ends.", "c4: min_sentences"),
        (PROSE.replace("\n", " and\n") + " and", "fineweb: min_punctuated_lines"),
        (PROSE + "".join(f"\n{words(n, 4)}" for n in range(12)), "fineweb: max_short_lines"),
        (PROSE + "\nShare this with your friends" * 2, "fineweb: max_duplicate_line_chars"),
    ],
    ids=lambda value: value if value and ": m" in value else "",
)
def test_a_text_goes_under_the_first_rule_that_it_breaks(text, reason):
    dropped = rules.judge([PROSE, text], "web", {}).dropped
    assert {row: why for row, (why, _) in dropped.items()} == ({1: reason} if reason else {})


def test_c4_removes_lines_and_web_spares_those_with_no_end_mark(tmp_path):
    page = f"Home\nThe mill at the ford\n{PROSE}[3]\nPlease enable JavaScript to go on."
    assert kept(build(tmp_path, [page], filter="c4")) == [PROSE]
    dataset = build(tmp_path, [page, PROSE, "Home", CHINESE], filter="web")
    assert kept(dataset) == [f"The mill at the ford\n{PROSE}", PROSE, CHINESE]
    notes = dataset.manifest.counts.notes
    assert [count for what, count in notes.items() if "c4" in what] == [1]


def test_thresholds_can_be_set(tmp_path):
    texts = [PROSE, PROSE[:200], words(0)]
    assert kept(build(tmp_path, texts, filter="gopher-quality")) == [PROSE]
    loose = "gopher-quality:min_english_stop_words=0, min-words=10"
    assert kept(build(tmp_path, texts, filter=loose)) == texts


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"language": "English"}, "Did you mean en"),
        ({"language": "en-US"}, "Did you mean en"),
        ({"filter": "gopher_quality"}, "Did you mean gopher-quality"),
        ({"filter": "c4:min_words=3"}, "has no key 'min_words'"),
        ({"filter": "web:min_words=nan"}, "cannot be 'nan'"),
        ({"ids": "text", "near_dedup": True}, "works on text"),
    ],
)
def test_a_wrong_step_is_refused(tmp_path, options, said):
    with pytest.raises(UsageError, match=said):
        build(tmp_path, [PROSE], **options)


def test_steps_judge_the_text_and_not_the_label(tmp_path):
    rows = [(PROSE, "a"), (PROSE + " Amen.", "b"), (GERMAN, PROSE[:900]), (STORY[-600:], "c")]
    (path := tmp_path / "in.jsonl").write_text(
        "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
    )
    for recipe, more in ("classify", {}), ("table", {"text": "text"}):
        options = {"tokenizer": "bytes", "language": "en", "near_dedup": True, **more}
        counts = jobs.build(tmp_path, recipe, path, **options).manifest.counts
        assert counts.rows_dropped == {"language": 1, "near duplicate": 1}


def test_decontaminate_needs_12_words_or_a_whole_shorter_text(tmp_path):
    long, short, tiny = (
        QUESTION.split(),
        "Which river turns the wheel of this mill?",
        "What is a ford?",
    )
    first = write(tmp_path / "a/test.jsonl", [QUESTION, tiny], "question")
    second = write(tmp_path / "b/test.jsonl", [{"turns": [tiny, short]}], "chat")
    third = write(tmp_path / "c/test.jsonl", [words(9)])
    clean = [
        " ".join(long[:11]),
        " ".join(long[11:]),
        f"{tiny} It is a crossing.",
        short[:-6],
        QUESTION.replace("12", "13"),
    ]
    dirty = ["See: " + ",\n".join(long[2:14]).upper(), f"{PROSE} {short} {PROSE}", tiny]
    job, outcome = jobs.outcome(
        tmp_path,
        "lm",
        write(tmp_path / "in.jsonl", clean + dirty),
        tokenizer="bytes",
        split={"test": first.replace("a/test", "c/test")},
        decontaminate=[f"{first}:question", second, third],
    )
    dataset = jobs.Dataset.find(job.output)
    assert (kept(dataset), kept(dataset, "test")) == (clean, [words(9)])
    assert dataset.manifest.counts.rows_dropped == {"contaminated": 3}
    notes = dataset.manifest.counts.notes
    assert notes[f"rows that overlap {first}:question"] == 2
    assert notes[f"rows that overlap {second}"] == 1
    assert f"No row overlaps {third}." in outcome.notices


def test_short_evaluation_texts_match_whole_rows_and_a_missing_column_is_an_error(tmp_path):
    answers = write(tmp_path / "test.jsonl", ["42", "The mill"], "answer")
    assert kept(build(tmp_path, [PROSE, "the mill."], decontaminate=answers)) == [PROSE]
    with pytest.raises(DataError, match=r"test\.jsonl, line 1: .*question"):
        build(tmp_path, [PROSE], decontaminate=f"{answers}:question")


def test_an_evaluation_set_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EVALUATION_NGRAMS", 50)
    with pytest.raises(DataError, match="over 50 n-grams"):
        build(tmp_path, [PROSE], decontaminate=write(tmp_path / "test.jsonl", [PROSE]))


def test_an_addition_takes_a_set_that_moved_and_refuses_one_that_changed(tmp_path):
    def night(number, questions):
        write(tmp_path / f"in/{number}.jsonl", [words(number), QUESTION])
        evaluation = write(tmp_path / f"{number}/test.jsonl", questions)
        options = {"tokenizer": "bytes", "output": tmp_path / "out", "decontaminate": evaluation}
        return jobs.build(tmp_path, "lm", tmp_path / "in", **options)

    night(0, [QUESTION])
    assert kept(night(1, [QUESTION])) == [words(0), words(1)]
    with pytest.raises(CorpusmillError, match="--decontaminate differs"):
        night(2, [GERMAN])


def chain():
    """Three texts, of which only neighbours share a band."""
    for seed in range(100):
        stream = words(seed, 140).split()
        texts = [" ".join(stream[at : at + 100]) for at in (0, 18, 36)]
        a, b, c = band_keys(texts)
        if (a == b).any() and (b == c).any() and not (a == c).any():
            return texts
    raise AssertionError


def test_the_earliest_of_a_cluster_stays_however_the_input_is_divided(tmp_path, monkeypatch):
    left, middle, right = chain()
    stay = [left, CHINESE, "Order 1", "Order 2", *map(words, range(200, 230))]
    go = [
        right,
        middle,
        "转载：" + CHINESE,
        "Order 1",
        *(f"{words(n).title()}, 2026!" for n in range(200, 230)),
    ]
    whole = build(tmp_path, stay + go, near_dedup=True)
    assert kept(whole) == stay
    assert whole.manifest.counts.rows_dropped == {"near duplicate": len(go)}
    monkeypatch.setattr(buckets, "_BUCKET_ENTRIES", 100)
    monkeypatch.setattr(near_dedup, "_RANGE", 3)
    divided = build(tmp_path, stay + go, near_dedup=True, part_size=3000)
    assert jobs.shard_bytes(divided) == jobs.shard_bytes(whole)


def test_near_dedup_holds_across_additions(tmp_path):
    left, middle, right = chain()
    for number, texts in enumerate(
        [[left, middle], [words(200), right], [words(200) + " more", GERMAN]]
    ):
        write(tmp_path / f"in/{number}.jsonl", texts)
        options = {"tokenizer": "bytes", "output": tmp_path / "out", "near_dedup": True}
        dataset = jobs.build(tmp_path, "lm", tmp_path / "in", **options)
    assert kept(dataset) == [left, words(200), GERMAN]


def test_a_refreshed_row_does_not_go_for_resembling_a_copy_of_its_old_self(tmp_path):
    left, middle, right = chain()
    options = {"tokenizer": "bytes", "output": tmp_path / "out", "near_dedup": True}
    inputs = [write(tmp_path / "a.jsonl", [left]), write(tmp_path / "b.jsonl", [middle, PROSE])]
    jobs.build(tmp_path, "lm", inputs, **options)
    write(tmp_path / "a.jsonl", [right, PROSE])
    assert kept(jobs.build(tmp_path, "lm", inputs[:1], refresh=True, **options)) == [PROSE, right]


def test_a_row_of_train_gives_way_to_a_row_of_another_split(tmp_path):
    left, middle, right = chain()
    options = {"near_dedup": True, "output": tmp_path / "out", "split": {"test": tmp_path / "test"}}
    write(tmp_path / "test/0.jsonl", [left, right, left + " again"])
    dataset = build(tmp_path, [middle, PROSE], **options)
    assert (kept(dataset), kept(dataset, "test")) == ([PROSE], [left, right])
    write(tmp_path / "test/1.jsonl", [PROSE, right + " again"])
    with pytest.raises(DataError, match=r"near duplicate of one that the dataset has in train"):
        build(tmp_path, [middle, PROSE], **options)
    dataset = build(tmp_path, [middle, PROSE, GERMAN], overwrite=True, **options)
    assert (kept(dataset), kept(dataset, "test")) == ([GERMAN], [left, right, PROSE])


def test_a_tasks_training_split_is_curated_as_train_is(tmp_path):
    def sentences(name, *texts):
        ends = {"subj_start": 0, "subj_end": 0, "obj_start": 1, "obj_end": 1}
        rows = [{"token": text.split(), "relation": "r", **ends} for text in texts]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    splits = {
        "ace.train": sentences("a.jsonl", QUESTION, words(1, 20), words(2, 20)),
        "ace.test": sentences("b.jsonl", words(1, 20)),
    }
    steps = {"decontaminate": write(tmp_path / "ev.jsonl", [QUESTION]), "near_dedup": True}
    manifest = jobs.build(tmp_path, "relations", [], split=splits, **steps).manifest
    assert manifest.counts.rows_dropped == {"contaminated": 1, "near duplicate": 1}
    written = {shard.split: shard.records for shard in manifest.shards}
    assert written == {"ace.train": 1, "ace.test": 1}


def test_a_round_trip_refuses_the_filters_that_rewrite_and_takes_the_others(tmp_path):
    texts = [PROSE + "\nMenu", "Too short."]
    for name, status, said in ("c4", 2, "rewritten rows"), ("gopher-quality", 0, "comes back: 1."):
        ran = jobs.main("verify", build(tmp_path, texts, filter=name).folder, "--round-trip")
        assert (ran.returncode, said in ran.stdout + ran.stderr) == (status, True)


@pytest.mark.parametrize("recipe", ["chat", "preference", "tag"])
def test_conversations_and_sentences_are_judged_by_their_words(tmp_path, recipe):
    def row(text):
        prompt = [{"role": "system", "content": PROSE}, {"role": "user", "content": text}]
        answer = [{"role": "assistant", "content": "So."}]
        return {
            "chat": {"messages": prompt + answer},
            "preference": {"prompt": prompt, "chosen": "So.", "rejected": "No."},
            "tag": {"words": text.split(), "tags": ["O"] * len(text.split())},
        }[recipe]

    layout = RECIPES.load(recipe).checked({"tokenizer": "bytes"})
    data = "".join(json.dumps(row(text)) + "\n" for text in (GERMAN, QUESTION)).encode()
    [batch] = reading.batches(data, "in.jsonl")
    answers = {"chat": "\nSo.", "preference": "\nSo.\nNo.", "tag": ""}[recipe]
    assert layout.plain_texts(batch) == [GERMAN + answers, QUESTION + answers]


def test_a_dry_run_shows_the_funnel_in_the_steps_order(tmp_path):
    source = write(tmp_path / "in.jsonl", [PROSE + " {", PROSE[:200], "\x1b[2J" + GERMAN, PROSE])
    flags = "--tokenizer", "bytes", "--language", "en", "--filter", "web", "--dry-run"
    shown = jobs.main("build", "lm", source, "-o", tmp_path / "out", *flags).stdout
    lines = [line.strip() for line in shown.partition("Sampled")[2].splitlines()[2:8]]
    assert lines[::2] == [
        "dropped  1 row: language (3 left)",
        "dropped  1 row: gopher-quality: min_words (2 left)",
        "dropped  1 row: c4: max_curly_brackets (1 left)",
    ]
    assert lines[1].startswith('in.jsonl:3 (de): "\\x1b[2JDie alte')
    assert lines[5].startswith(f'in.jsonl:1 (1, over 0): "{PROSE[:20]}')


def test_the_ledger_the_summary_and_the_page_say_why_each_row_went(tmp_path):
    left, middle, right = chain()
    evaluation, out = write(tmp_path / "<b>.jsonl", [GERMAN, QUESTION]), tmp_path / "out"
    flags = "--filter", "gopher-quality:min_english_stop_words=off", "--near-dedup"
    command = "build", "lm", tmp_path / "in", "-o", out, "--tokenizer", "bytes", *flags
    first = write(tmp_path / "in/a.jsonl", [left, middle, "Too short", f"{PROSE} {QUESTION}"])
    with jobs.in_process():
        jobs.main(*command, "--decontaminate", evaluation)
        write(tmp_path / "in/b.jsonl", [right])
        summary = jobs.main(*command, "--decontaminate", evaluation).stderr
    assert f"near duplicate (0 left)\n             b.jsonl:1 ({first}:1)\n" in summary
    traced = jobs.main("trace", out, "--dropped", "--json").stdout.splitlines()
    assert [(row["fate"], row["detail"]) for row in map(json.loads, traced)] == [
        ("near duplicate", f"{first}:1"),
        ("gopher-quality: min_words", "2, under 50"),
        ("contaminated", f"{evaluation}:2"),
        ("near duplicate", f"{first}:1"),
    ]
    jobs.main("inspect", out, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "a.jsonl:3 (2, under 50)" in page and "&lt;b&gt;.jsonl:2" in page and "<b>" not in page


def test_the_steps_follow_each_sources_own_column(tmp_path):
    evaluation = write(tmp_path / "test.jsonl", [QUESTION])
    sources = [
        {"name": "a", "input": write(tmp_path / "a.jsonl", [PROSE, GERMAN])},
        {
            "name": "b",
            "input": write(
                tmp_path / "b.jsonl", [PROSE + " Amen.", QUESTION, GERMAN * 9, STORY[-300:]], "body"
            ),
            "text": "body",
            "step": [{"language": "en"}],
        },
    ]
    options = {"tokenizer": "bytes", "near_dedup": True, "decontaminate": evaluation}
    dataset = jobs.build(tmp_path, "lm", [], source=sources, **options)
    assert sorted(kept(dataset)) == sorted([PROSE, GERMAN, STORY[-300:]])


def test_a_round_trip_compares_whole_rows_after_near_dedup(tmp_path):
    texts = [words(1), f"{words(1)} more", words(2)]
    dataset = build(tmp_path, texts, near_dedup=True, shuffle=True, length=64)
    assert "written comes back: 2." in jobs.main("verify", dataset.folder, "--round-trip").stdout
