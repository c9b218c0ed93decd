"""The same inputs and options give the same shards.

A change that these pins fail moves users' holdouts or changes their data. They are made again
only with a new number in pipelines/rules.py, and a step in CHANGELOG.md.
"""

import pytest

from tests.compat import corpora


@pytest.mark.parametrize("case", corpora.CASES)
def test_a_build_gives_the_pinned_shards(case, tmp_path):
    built = corpora.build_case(case, tmp_path)
    corpora.assert_same(corpora.contents(built), corpora.pinned("shards")[case])
