"""The same inputs and options give the shards that release 0.1.0 gave.

The pins are never made again. A change that they fail moves users' holdouts or changes their data.
"""

import shutil

import pytest

from tests.compat import corpora
from tests.jobs import main


@pytest.mark.parametrize("case", corpora.CASES)
def test_a_build_gives_the_pinned_shards(case, tmp_path):
    built = corpora.build_case(case, tmp_path)
    corpora.assert_same(corpora.contents(built), corpora.pinned("shards")[case])


def test_a_stored_dataset_takes_an_addition(tmp_path):
    """Its keys drop the rows that it has, and its holdouts take the same side of the rest."""
    dataset = shutil.copytree(corpora.HERE / "pins" / "first-night", tmp_path / "out")
    corpora.build_night(2, tmp_path, dataset)
    corpora.assert_same(corpora.contents(dataset), corpora.pinned("second-night"))
    verified = main("verify", dataset)
    assert verified.returncode == 0, verified.stderr
