import json
import unicodedata
from collections import Counter
from unittest import mock

import pyarrow as pa
import pytest
import rjieba
from hypothesis import given
from hypothesis import strategies as st

from corpusmill.schemas import limits
from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.tokenizers import VOCABULARY, load_tokenizer
from corpusmill.transforms.tokenizers.helpers import vocabulary
from tests.transforms.tokenizers.kinds import fetch, ids_of, load, ready, texts, with_vocabulary

awkward = st.text('\\"\n\r \t\ufeffa', max_size=5) | st.sampled_from(["<pad>", "<unk>", "a 1"])


def words(tokenizer, text):
    return tokenizer.encode([text]).to_pylist()[0]


@given(texts)
def test_words_are_those_of_python(text):
    assert words(ready("whitespace"), text) == text.split()
    assert words(ready("chars"), text) == list("".join(text.split()))
    assert words(ready("jieba"), text) == [word for word in rjieba.cut(text) if word.strip()]


def test_every_letter_is_folded_and_every_space_dropped_as_in_python():
    known = (char for char in map(chr, range(0x3100)) if unicodedata.category(char) != "Cn")
    text = " ".join(f"a{char}" for char in known) + " ΟΔΟΣ ΣΟΦΙΑ İstanbul"
    assert words(ready("whitespace", lowercase=True), text) == text.lower().split()


def test_jieba_with_a_user_dictionary_and_stop_words_in_gbk(tmp_path):
    (tmp_path / "dict").write_bytes("天安门广场舞 100 n\r\n\r\n我爱\r\n".encode("gbk"))
    (tmp_path / "stop").write_bytes("的\r\nThe\r\n".encode("utf-16"))
    options = {"user_dict": tmp_path / "dict", "stop_words": tmp_path / "stop", "lowercase": True}
    text = "THE 我爱天安门广场舞的 Music"
    expected = ["我爱", "天安门广场舞", "music"]
    assert words(load("jieba", encoding="gbk", **options), text) == expected
    assert "天安门广场舞" not in words(load("jieba"), text)
    with pytest.raises(DataError, match="dict"):
        load("jieba", **options)


def test_words_survive_staging():
    tokenizer = ready("whitespace")
    first, second = (pa.table([tokenizer.encode(b)], ["t"]) for b in (["a mill", "x"], ["", "the"]))
    table, sink = pa.concat_tables([first, second]), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    back = pa.ipc.open_file(sink.getvalue()).read_all().take([1, 3, 2, 0]).slice(1)["t"]
    assert tokenizer.decode(tokenizer.numericalize(back)).to_pylist() == ["the", "", "a mill"]
    assert tokenizer.count_words([back])["word"].to_pylist() == ["the", "a", "mill"]


@given(st.lists(st.tuples(texts, texts), max_size=5))
def test_words_are_counted_row_by_row_and_then_column_by_column(rows):
    tokenizer = ready("whitespace")
    counted = tokenizer.count_words([tokenizer.encode([row[n] for row in rows]) for n in (0, 1)])
    expected = Counter(word for row in rows for text in row for word in text.split())
    assert [tuple(row.values()) for row in counted.to_pylist()] == list(expected.items())


@given(st.lists(st.text("abc ", max_size=40), max_size=6), st.integers(1, 3), st.integers(3, 12))
def test_the_vocabulary_is_by_falling_count_and_then_first_appearance(corpus, least, size):
    ranked = [w for w, count in Counter(" ".join(corpus).split()).most_common() if count >= least]
    tokenizer = with_vocabulary("whitespace", corpus, min_count=least, vocab_size=size)
    assert tokenizer.pieces() == ["<pad>", "<unk>", *ranked][:size]


def test_words_beyond_the_size_become_the_unknown_id():
    text = "a b c d e f g h i j c"
    tokenizer = with_vocabulary("whitespace", [text], vocab_size=5)
    assert ids_of(tokenizer, text) == [3, 4, 2, 1, 1, 1, 1, 1, 1, 1, 2]


def test_words_that_spell_the_reserved_entries_stay_words_unless_asked():
    text, reserved = "<unk> <eos> <pad> a", ("<eos>",)
    tokenizer = with_vocabulary("whitespace", [text], reserved=reserved)
    assert (ids_of(tokenizer, text), tokenizer.eos) == ([3, 4, 5, 6], 2)
    parsing = with_vocabulary("whitespace", [text], reserved=reserved, parse_special_tokens=True)
    assert ids_of(parsing, text) == [1, 2, 0, 3]


@given(st.lists(awkward | st.text(max_size=4), unique=True, max_size=12))
def test_the_vocabulary_file_holds_any_word_and_serves_as_vocab(tmp_path_factory, some):
    spec, _ = fetch("whitespace")
    bare = load_tokenizer(spec, {})
    tokens = bare.encode_words(pa.array([some], pa.large_list(pa.large_string())))
    file = bare.build_vocabulary([bare.count_words([tokens])])
    assert len(set(file.decode().splitlines())) == len(some) + 2
    path = tmp_path_factory.mktemp("words") / "vocab.txt"
    path.write_bytes(file)
    for tokenizer in load_tokenizer(spec, {VOCABULARY: file}), load("whitespace", vocab=path):
        assert tokenizer.pieces()[2:] == some
        assert tokenizer.numericalize(tokens).to_pylist() == [list(range(2, len(some) + 2))]


@pytest.mark.parametrize(
    ("content", "pieces", "unk"),
    [
        ("a\r\nb", "<pad> <unk> a b <eos>", 1),
        ("a 20\nb\t10\n", "<pad> <unk> a b <eos>", 1),
        ("a\nb\n<UNK>\n<PAD>\n", "a b <UNK> <PAD> <eos>", 2),
        ("<unk>\n<s>\n</s>\na\nb\n", "<unk> <s> </s> a b <pad>", 0),
        ('{"a": 1, "b": 2}', "<pad> a b <unk> <eos>", 3),
    ],
)
def test_a_given_vocabulary_keeps_its_ids_and_gains_what_it_lacks(tmp_path, content, pieces, unk):
    (tmp_path / "v").write_bytes(content.encode())
    tokenizer = load("whitespace", vocab=tmp_path / "v", reserved=("<eos>",))
    assert tokenizer.pieces() == pieces.split()
    assert ids_of(tokenizer, "b z") == [pieces.split().index("b"), unk]
    assert tokenizer.pieces()[tokenizer.eos] in ("<eos>", "</s>")


@pytest.mark.slow
def test_keras_gives_the_same_ids_and_its_json_is_read(tmp_path):
    from keras.src.legacy.preprocessing.text import Tokenizer

    corpus = ["The mill and the river", "a wheel a Mill", "river low and the grain"]
    keras = Tokenizer(num_words=7, filters="", oov_token="<none>")
    keras.fit_on_texts(corpus)
    (tmp_path / "keras.json").write_text(keras.to_json())
    built = with_vocabulary("whitespace", corpus, vocab_size=7, lowercase=True)
    for tokenizer in built, load("whitespace", vocab=tmp_path / "keras.json"):
        assert [ids_of(tokenizer, text) for text in corpus] == keras.texts_to_sequences(corpus)


@pytest.mark.parametrize("content", ["\n", '{"a": 1, "b": 1}', '{"a": "x"}', '{"config": {}}'])
def test_a_bad_vocabulary_is_refused(tmp_path, content):
    (tmp_path / "v").write_text(content)
    with pytest.raises(DataError, match="v: "):
        fetch("chars", vocab=tmp_path / "v")


def test_sizes_that_make_no_sense_are_refused(tmp_path):
    (tmp_path / "v").write_text(json.dumps({"a": 1}))
    with pytest.raises(UsageError, match="leaves no id for a word"):
        fetch("chars", vocab_size=3, reserved=("<eos>",))
    with pytest.raises(UsageError, match="--vocab gives one"):
        fetch("chars", vocab=tmp_path / "v", min_count=2)


def test_too_many_distinct_words_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_WORDS", 3)
    assert with_vocabulary("chars", ["ab", "bc"]).size == 5
    with pytest.raises(DataError, match="more than 3 distinct words"):
        with_vocabulary("chars", ["ab", "cd"])


@given(
    st.lists(st.lists(st.text("abé", max_size=3)), max_size=8),
    st.integers(1, 3),
    st.none() | st.integers(0, 9),
)
def test_words_that_wait_on_disk_rank_as_a_counter_ranks_them(batches, min_count, most):
    kind = pa.large_list(pa.large_string())
    counts = (vocabulary.count_words([pa.array([words], kind)]) for words in batches)
    with mock.patch.object(vocabulary, "_RUN_WORDS", 2):
        ranked = vocabulary.ranked_words(counts, min_count, most)
    common = Counter(word for words in batches for word in words).most_common()
    assert ranked == [word for word, count in common if count >= min_count][:most]
