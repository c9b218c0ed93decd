"""Flags and signatures may be added to. What release 9bd3713 had stays as it was."""

import pytest

import corpusmill
from corpusmill import extend
from tests.compat import corpora, surface

PINS = corpora.pinned("surface")


@pytest.mark.parametrize("command", PINS["flags"])
def test_a_command_keeps_its_flags(command):
    found = surface.flags(command)
    for flag, takes in PINS["flags"][command].items():
        assert flag in found
        if isinstance(takes, list) and isinstance(found[flag], list):
            assert set(takes) <= set(found[flag]), flag
        else:
            assert bool(found[flag]) == bool(takes), flag


@pytest.mark.parametrize("name", PINS["signatures"])
def test_a_signature_takes_the_calls_that_it_took(name):
    wanted, found = PINS["signatures"][name], surface.parameters(name)
    placed = [each for each in wanted if each[1].startswith("POSITIONAL")]
    assert [each[0] for each in found[: len(placed)]] == [each[0] for each in placed]
    now = {parameter: (kind, default) for parameter, kind, default in found}
    for parameter, kind, default in wanted:
        assert parameter in now
        new_kind, new_default = now.pop(parameter)
        assert new_kind == kind, parameter
        assert default in (None, new_default), parameter
    required = [each for each, (kind, default) in now.items() if not default and "VAR" not in kind]
    assert not required


def test_a_job_and_a_manifest_keep_their_attributes(tmp_path):
    job = corpusmill.Job(recipe="lm", input="a.txt", output="out", tokenizer="bytes")
    assert {name: repr(getattr(job, name)) for name in PINS["job"]} == PINS["job"]
    source = corpora.write(tmp_path / "a.jsonl", corpora.rows(corpora.document))
    manifest = corpora.build(recipe="lm", input=source, output=tmp_path / "o", tokenizer="bytes")
    assert isinstance(manifest, corpusmill.Manifest)
    assert [name for name in PINS["manifest"] if not hasattr(manifest, name)] == []
    assert list(manifest.splits) == ["train"]


def test_an_expected_failure_is_a_corpusmill_error(tmp_path):
    with pytest.raises(corpusmill.CorpusmillError):
        corpusmill.build(recipe="table", input=tmp_path / "absent.csv", output=tmp_path / "out")


def test_plugins_find_their_names():
    assert [name for name in PINS["extend"] if not hasattr(extend, name)] == []
