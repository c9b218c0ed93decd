"""chat against transformers, on real conversations, with each stock template in trl's wheel.

trl keeps a twin of most templates, in which its authors marked the assistant's part.
CORPUSMILL_CHAT_STRIDE=1 takes every conversation, which needs about 20 s for each template, and
CORPUSMILL_CHAT_TEMPLATES is a regular expression for the names of those to take.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from corpusmill.transforms.recipes.conversations.forms import read_conversation
from tests import jobs
from tests.engines.servers import engine
from tests.transforms.recipes.conversations import SMOL, records_of
from tests.transforms.tokenizers.kinds import folder_of, hub_file

pytestmark = pytest.mark.slow

STRIDE = int(os.environ.get("CORPUSMILL_CHAT_STRIDE", 61))
NAMES = os.environ.get("CORPUSMILL_CHAT_TEMPLATES", ".*")
FILES = ("sharegpt_dummy.json", "glaive_toolcall.json", "reasoning_tools.jsonl")
SPECIAL = r"<[|｜][\w▁/]+[|｜]?>|<\w+\|>|<(?:start|end)_of_\w+>|</?s>|</assistant>|\[/?[A-Z_]{4,}\]"
# After the end-of-turn token these write an end-of-text token, which their twins train too.
ENDS_TWICE = {"phi3", "phi3_5", "phi4_mini", "phi4_mini_reasoning"}
# This writes the assistant's header before a conversation's first tool call only.
LOSES_HEADER = {"deepseekv3"}


@pytest.fixture(scope="module")
def templates():
    folder = Path(engine("trl/lib/*/site-packages/trl/chat_templates"))
    return sorted(path for path in folder.glob("*.jinja") if "_training" not in path.name)


@pytest.fixture(scope="module")
def model(templates, tmp_path_factory):
    """SmolLM2's tokenizer, with the special tokens of every template added."""
    file = json.loads(hub_file(SMOL).read_text())
    found = {token for path in templates for token in re.findall(SPECIAL, path.read_text())}
    added, size = file["added_tokens"], len(file["model"]["vocab"])
    for number, token in enumerate(sorted(found - {each["content"] for each in added}), size):
        added.append(added[0] | {"id": number, "content": token})
    config = {"tokenizer_class": "TokenizersBackend", "bos_token": "<s>", "eos_token": "</s>"}
    files = {"tokenizer.json": file, "tokenizer_config.json": config}
    return folder_of(tmp_path_factory.mktemp("model"), files)


@pytest.fixture(scope="module")
def rows(real, tmp_path_factory):
    lines = []
    for name in FILES:
        data = (real / "chat" / name).read_bytes()
        found = json.loads(data) if name.endswith("n") else list(map(json.loads, data.splitlines()))
        lines += [json.dumps(row) + "\n" for row in found[:: min(STRIDE, len(found) // 4)]]
    path = tmp_path_factory.mktemp("rows") / "rows.jsonl"
    path.write_text("".join(lines))
    return path


def verdicts(model, rows, templates):
    judge = [engine("transformers/bin/python"), Path(__file__).with_name("chat_judge.py")]
    with subprocess.Popen([*judge, model, rows, *templates], stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    assert process.returncode == 0


def built(tmp_path, rows, **options):
    """By line: each record, or why the row is bad."""
    dataset = jobs.build(tmp_path, "chat", rows, on_error="skip", max_rejects="100%", **options)
    rejects = Path(dataset.folder, "rejects.jsonl")
    bad = map(json.loads, rejects.read_bytes().splitlines() if rejects.exists() else ())
    reasons, records = {each["line"]: each["reason"] for each in bad}, iter(records_of(dataset))
    lines = range(1, len(rows.read_bytes().splitlines()) + 1)
    return [reasons.get(line) or next(records) for line in lines], dataset


def differences(record, mask, dataset, ends_twice):
    """The tokens on which the masks differ, but for white space after an end-of-turn token."""
    ids, ours, ended = record["text"], record["loss_mask"], False
    tokenizer = dataset.kit.tokenizer
    for place, (number, one, other) in enumerate(zip(ids, ours, mask, strict=True)):
        piece = tokenizer.piece(number)
        ended = bool(re.fullmatch(SPECIAL, piece) and one) or (ended and not piece.strip("ĊĠ"))
        if one != other and not (other and (ended or (ends_twice and place == len(ids) - 1))):
            yield [tokenizer.piece(n) for n in ids[max(place - 3, 0) : place + 1]], one


def is_lost(rows, line, why, verdict, dataset):
    """Whether transformers' text, too, lacks what the row was refused for losing."""
    talk = read_conversation(json.loads(rows.read_text().splitlines()[line - 1]))
    text = dataset.kit.tokenizer.decode(pa.array([verdict["ids"]], pa.large_list(pa.int64())))[0]
    if "row's tools" in why:
        return re.search(r'"description": "([^"]*)', json.dumps(talk.tools))[1] not in text.as_py()
    if number := re.search(r"reasoning of message (\d+) is left out", why):
        message = talk.messages[int(number[1]) - 1]
        thought = message.get("reasoning_content") or message["content"].partition("</think>")[0]
        return thought.strip()[-40:] not in text.as_py()
    return "turns thinking off" in why


@pytest.fixture(scope="module")
def builds(templates, model, rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    chosen = (path for path in templates if re.fullmatch(NAMES, path.stem))
    return {path: built(folder, rows, tokenizer=model, chat_template=path) for path in chosen}


def test_ids_are_transformers_and_masks_are_the_marked_twins(builds, model, rows):
    faults, masks = {}, 0
    for path, wanted in zip(builds, verdicts(model, rows, builds), strict=True):
        records, dataset = builds[path]
        refused = compared = 0
        for line, (record, verdict) in enumerate(zip(records, wanted, strict=True), 1):
            fault = None
            if isinstance(record, str):
                refused += 1
                known = path.stem in LOSES_HEADER and "begin as" in record
                if verdict and not (known or is_lost(rows, line, record, verdict, dataset)):
                    fault = record
            elif not verdict or record["text"] != verdict["ids"]:
                fault = "other ids"
            elif verdict["mask"]:
                compared += 1
                found = differences(record, verdict["mask"], dataset, path.stem in ENDS_TWICE)
                fault = next(found, None)
            if fault:
                faults.setdefault(path.stem, (line, fault))
        masks += compared
        print(f"{path.stem}: {len(records) - refused} built, {refused} bad, {compared} masks")
        assert refused < len(records) / 2
    assert not faults, "\n".join(map(str, faults.items()))
    assert masks > len(builds) * len(records) / 3


def test_smollm2_as_the_hub_gives_it(templates, rows, tmp_path):
    [path] = [each for each in templates if each.stem == "smollm2"]
    folder = hub_file(SMOL, "tokenizer_config.json").parent
    records, dataset = built(tmp_path, rows, tokenizer=SMOL)
    [wanted] = verdicts(folder, rows, [path])
    for line, (record, verdict) in enumerate(zip(records, wanted, strict=True), 1):
        if verdict is None:
            assert "leaves out" in record
        elif isinstance(record, str):
            assert is_lost(rows, line, record, verdict, dataset)
        else:
            assert record["text"] == verdict["ids"]
            assert not list(differences(record, verdict["mask"], dataset, False))


def outline(messages, texts):
    return [(m["role"], texts and m["content"].strip()) for m in messages if m["role"] != "system"]


def test_each_template_gives_back_the_roles_and_the_plain_texts(builds, rows):
    given = [read_conversation(json.loads(line)) for line in rows.read_bytes().splitlines()]
    faults = {}
    for path, (records, dataset) in builds.items():
        kept = [each for each, record in zip(given, records, strict=True) if type(record) is dict]
        for conversation, row in zip(kept, jobs.rows(dataset), strict=True):
            plain = not conversation.tools and conversation.messages[0]["role"] != "system"
            if outline(row["messages"], plain) != outline(conversation.messages, plain):
                faults.setdefault(path.stem, outline(row["messages"], plain))
    assert not faults, "\n".join(map(str, faults.items()))
