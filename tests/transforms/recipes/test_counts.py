"""Every recipe's counts are those of a plain loop over its rows."""

import struct
from collections import Counter
from itertools import accumulate

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.jobs import build
from tests.transforms.recipes.tabular import jsonl, write

VOCABULARY = "<pad>\n<unk>\n<eos>\n[CLS]\n[SEP]\n[MASK]\nBooks\nmill\nwheel\n"
UNKNOWN = "quern"
few = settings(max_examples=max(settings().max_examples // 20, 1), phases=[Phase.generate])
words = st.lists(st.sampled_from(["mill", "wheel", "mill", UNKNOWN]), max_size=9)
# Whatever else is drawn, there are rows of each fate.
pairs = st.lists(st.tuples(words, words), max_size=15).map(
    lambda drawn: [
        (["mill", "wheel"], ["mill"]),
        (["mill"] * 8, [UNKNOWN]),
        ([], []),
        *drawn,
        ([UNKNOWN], []),
        ([], ["wheel"]),
        (["mill"], ["wheel"] * 8 + [UNKNOWN]),
        ([*["wheel"] * 7, UNKNOWN], ["mill"]),
        ([UNKNOWN, "mill"], ["mill"]),
    ]
)


class Tally(Counter):
    """Rows and tokens by their fate."""

    def write(self, tokens, cut=(), rows=1):
        self.drop("written", tokens, rows)
        self.drop("truncated", cut, 0)
        self["unknown"] += tokens.count(UNKNOWN)

    def drop(self, reason, tokens, rows=1):
        self["rows", reason] += rows
        self["tokens", reason] += len(tokens)

    def check(self, dataset):
        counts = dataset.manifest.counts
        found = Counter(unknown=counts.notes.get("unknown tokens", 0))
        for unit in "rows", "tokens":
            fates = getattr(counts, f"{unit}_dropped") | {
                "written": getattr(counts, f"{unit}_written")
            }
            found.update({(unit, fate): count for fate, count in fates.items()})
            assert getattr(counts, f"{unit}_read") == sum(fates.values())
        assert dict(+found) == dict(+self)


def built(tmp_path, recipe, rows, **options):
    spelt = [
        {k: " ".join(v) if isinstance(v, list) and k != "tokens" else v for k, v in row.items()}
        for row in rows
    ]
    options = {"tokenizer": "whitespace", "block_size": 24} | options
    vocab = write(tmp_path, "vocab.txt", VOCABULARY)
    return build(tmp_path, recipe, jsonl(tmp_path, spelt), vocab=vocab, **options)


@pytest.mark.parametrize("packing", ["none", "best-fit"])
@pytest.mark.parametrize("too_long", ["truncate", "drop"])
@few
@given(pairs)
def test_lm_on_whole_documents(tmp_path, packing, too_long, given):
    tally = Tally()
    for prompt, answer in given:
        both = prompt + answer
        if not answer:
            tally.drop("no trained token" if prompt else "empty", both)
        elif len(both) > 5 and too_long == "drop":
            tally.drop("too long", both)
        elif len(prompt) >= 6:
            tally.drop("no trained token", both)
        else:
            tally.write(both[:6], both[6:])  # a text that is cut has no end token
    rows = [{"p": prompt, "a": answer} for prompt, answer in given]
    options = {"inputs": "p", "targets": "a", "length": 6, "packing": packing, "too_long": too_long}
    tally.check(built(tmp_path, "lm", rows, **options))


@pytest.mark.parametrize("bos", [[], ["Books"]])
@few
@given(pairs)
def test_lm_on_a_stream(tmp_path, bos, given):
    tally, texts = Tally(), [text for text, _ in given]
    kept = sum(len(bos + text) + 1 for text in texts if text) // 8 * 8
    place = 0
    for text in texts:
        if not text:
            tally.drop("empty", [])
            continue
        room = max(kept - place - len(bos), 0)
        tally.write(text[:room], rows=place < kept)
        tally.drop("short tail", text[room:], rows=place >= kept)
        place += len(bos + text) + 1
    options = {"length": 8, "tail": "drop"} | ({"bos_token": "Books"} if bos else {})
    tally.check(built(tmp_path, "lm", [{"text": text} for text in texts], **options))


@pytest.mark.parametrize(("packing", "too_long"), [("none", "drop"), ("best-fit", "truncate")])
@few
@given(pairs)
def test_seq2seq(tmp_path, packing, too_long, given):
    tally = Tally()
    for source, target in given:
        if not source or not target:
            tally.drop("empty", source + target)
        elif too_long == "drop" and (len(source) > 5 or len(target) > 3):
            tally.drop("too long", source + target)
        else:
            tally.write(source[:5] + target[:4], source[5:] + target[4:])
    rows = [{"inputs": source, "targets": target} for source, target in given]
    tally.check(built(tmp_path, "seq2seq", rows, length="6,4", packing=packing, too_long=too_long))


@few
@given(pairs)
def test_classify(tmp_path, given):
    tally = Tally()
    for text, label in given:
        if not label:
            tally.drop("bad row", [])  # its tokens were never read
        elif not text:
            tally.drop("empty", [])
        else:
            tally.write(text[:4], text[4:])
    rows = [{"text": text, "label": label[:1]} for text, label in given]
    tally.check(built(tmp_path, "classify", rows, length=4, on_error="skip"))


@few
@given(pairs)
def test_table(tmp_path, given):
    tally, rows = Tally(), [{"text": ["mill"], "n": 0}] * 30
    tally.write(["mill"] * 30, rows=30)
    for text, other in given:
        rows.append({"text": text, "n": {"a": 1} if len(other) == 1 else 1})
        tally.drop("bad row", text) if len(other) == 1 else tally.write(text)
    tally.check(built(tmp_path, "table", rows, text="text", on_error="skip"))


@few
@given(pairs)
def test_relations(tmp_path, given):
    tally, rows = Tally(), []
    for tokens, other in given:
        last = min(len(other), len(tokens) - 1)
        spans = {"subj_start": 0, "subj_end": 0, "obj_start": last, "obj_end": last, "label": "on"}
        rows.append({"tokens": tokens, **spans})
        if not tokens:
            tally.drop("bad row", [])
        elif last >= 4:
            tally.drop("entity beyond --length", tokens)
        else:
            tally.write(tokens[:4], tokens[4:])
    tally.check(built(tmp_path, "relations", rows, length=4, on_error="skip"))


@few
@given(pairs)
def test_ctrl(tmp_path, given):
    tally, texts = Tally(), [text for text, _ in given if text]
    stream = [word for text in texts for word in text]
    windows = [range(at, min(at + 4, len(stream))) for at in range(0, len(stream), 3)]
    fates = {}
    for window in windows:
        sound = [stream[at] for at in window].count(UNKNOWN) <= 1
        fate = "short tail" if len(window) < 4 else "written" if sound else "skipped window"
        fates |= {at: fate for at in window if at not in fates or fate == "written"}
    for text, start in zip(texts, accumulate(map(len, texts), initial=0), strict=False):
        own = [fates[at] for at in range(start, start + len(text))]
        tally.drop("written" if "written" in own or len(own) > 4 else own[0], [])
        for word, fate in zip(text, own, strict=True):
            tally.write([word], rows=0) if fate == "written" else tally.drop(fate, [word], 0)
    rows = [{"text": text} for text in texts]
    tally.check(built(tmp_path, "ctrl", rows, length=4, control_code="Books"))


@few
@given(pairs)
def test_bert(tmp_path, given):
    """With so many passes, every token of a document is in some pair."""
    tally = Tally()
    for text, _ in given:
        tally.write(text) if len(text) > 1 else tally.drop("lone token" if text else "empty", text)
    rows = [{"text": text} for text, _ in given]
    tally.check(built(tmp_path, "bert", rows, length=16, passes=40, block_size=1000))


@few
@given(st.lists(st.lists(st.sampled_from([0.5, 0.1, 16777216, 16777217]), max_size=4), max_size=9))
def test_sparse(tmp_path, given):
    tally, lines, rounded = Tally(), [], 0
    for numbers in [[16777217, 16777217], [0.1] * 4, [], *given]:
        entries = [f"{index}:{value}" for index, value in enumerate(numbers[1:], 1)]
        lines.append(" ".join([*map(str, numbers[:1]), *entries, "# a comment\n"]))
        tally.drop("bad row" if len(entries) > 2 else "written" if numbers else "comment line", [])
        if len(entries) <= 2:
            rounded += sum(struct.unpack("f", struct.pack("f", x))[0] != x for x in numbers)
    path = write(tmp_path, "a.libsvm", "".join(lines))
    dataset = build(tmp_path, "sparse", path, features=2, on_error="skip")
    tally.check(dataset)
    assert dataset.manifest.counts.notes["numbers rounded to float32"] == rounded
    assert f"{rounded} numbers were rounded" in "".join(dataset.manifest.builds[0].notices)
