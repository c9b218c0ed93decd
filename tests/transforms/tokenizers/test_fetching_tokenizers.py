"""How --tokenizer is understood, and the vocabularies that only decode."""

import http.server
import os
import socket
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

from corpusmill.schemas.errors import DataError, UsageError
from corpusmill.transforms.tokenizers import is_hub_name, load_tokenizer
from corpusmill.transforms.tokenizers.helpers import hub
from tests.conftest import ROOT
from tests.transforms.tokenizers.kinds import fetch, load
from tests.transforms.tokenizers.reference import write_model

IDS = pa.large_list(pa.int64())


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(hub.HubFiles, "read")
    (tmp_path / "models").mkdir()
    assert is_hub_name("gpt2") and is_hub_name("Qwen/Qwen2.5-0.5B")
    for path in ("./gpt2", "a/b/c", "/gpt2", "tokeniser.json", "x/a.model", "models/mine", "Jieba"):
        with pytest.raises(UsageError, match=f"^{path}: there is no such file"):
            fetch(path)


def fetch_from(port, cache):
    code = "from tests.transforms.tokenizers.kinds import fetch; fetch('nobody/nothing')"
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(cache), "NO_PROXY": "*"}
    run = [sys.executable, "-c", code]
    return subprocess.run(run, env=env, cwd=ROOT, text=True, capture_output=True, timeout=60).stderr


@pytest.mark.parametrize(
    ("status", "message"), [(401, "gave no tokenizer of that name"), (503, "could not fetch")]
)
@pytest.mark.slow
def test_a_wrong_name_is_told_from_a_hub_in_trouble(tmp_path, status, message):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(status)

        do_GET = do_HEAD

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        errors = fetch_from(server.server_port, tmp_path)
        server.shutdown()
    assert message in errors
    assert "Retrying" not in errors


def test_an_unreachable_hub_is_a_clear_error(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        errors = fetch_from(closed.getsockname()[1], tmp_path)
    assert "could not fetch nobody/nothing/tokenizer.json from Hugging Face" in errors
    assert "Retrying" not in errors


@pytest.mark.parametrize("data", [b"", b"just\nwords\n", b"\n\x01\xff\x00\xfe", b"\x80\x04pickle"])
def test_a_file_that_is_no_tokenizer_is_refused(tmp_path, data):
    (tmp_path / "thing").write_bytes(data)
    with pytest.raises(DataError, match=r"thing: .*no tokenizer"):
        fetch(tmp_path / "thing")


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("bytes", "lowercase", True),
        ("bytes", "vocab_size", 9),
        ("chars", "user_dict", "words.txt"),
        ("fastbpe", "stop_words", "words.txt"),
        ("fastbpe", "min_count", 2),
    ],
)
def test_an_option_that_does_not_suit_is_refused(tmp_path, name, option, value):
    name = write_model(tmp_path) if name == "fastbpe" else name
    with pytest.raises(UsageError, match=f"(?s)--{option.replace('_', '-')} does not apply.*jieba"):
        fetch(name, **{option: value})


def test_missing_assets_are_a_data_error(tmp_path):
    spec, _ = fetch(write_model(tmp_path))
    with pytest.raises(DataError, match="missing or damaged"):
        load_tokenizer(spec, {})


def test_tensor2tensor_subwords(tmp_path):
    pieces = ["<pad>_", "<EOS>_", "the_", "mill", "s_", ", _", "\\u_", "\\2", "33;", "'_", "caf"]
    (tmp_path / "v").write_text("".join(f"'{piece}'\n" for piece in pieces))
    tokenizer, ids = load(tmp_path / "v"), [2, 3, 4, 5, 10, 7, 8, 4, 6, 2, 9, 1]
    assert tokenizer.decode(pa.array([ids], IDS)).to_pylist() == ["the mills, cafés_the'<EOS>"]
    step = tokenizer.decoder()
    steps = [step(np.array([number]), number == 1) for number in ids]
    assert "".join(steps) == "the mills, cafés_the'<EOS>"
    with pytest.raises(UsageError, match="only for decoding"):
        tokenizer.check_encodes()


def test_the_real_subwords_file(real):
    (path,) = (real / "tfrecords" / "t2t_ende").glob("*.subwords")
    tokenizer = load(path)
    ids = [tokenizer.token_id(piece) for piece in ("das_", "ist_", ", _", "für_", "._")]
    assert tokenizer.decode(pa.array([ids], IDS)).to_pylist() == ["das ist, für."]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<unk>\t0\n<s>\t0\n</s>\t0\n▁mill\t-1.5\ns\t-2\n", "mills mill"),
        ("<unk>\n<s>\n</s>\na\n<space>\n", "a a"),
        ("<UNK>\t0\n<S>\t1\n</S>\t2\nturns\t4\nmill\t3\n", "mill turns mill"),
    ],
)
def test_lingvo_vocabularies(tmp_path, content, text):
    (tmp_path / "v").write_text(content)
    tokenizer = load(tmp_path / "v")
    assert (tokenizer.decode(pa.array([[3, 4, 3]], IDS)).to_pylist(), tokenizer.eos) == ([text], 2)
