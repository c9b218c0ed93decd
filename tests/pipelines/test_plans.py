"""The planners, on many files and on the summaries of a large job."""

import pytest

from benchmarks import plan


@pytest.mark.parametrize("count", [1200, pytest.param(plan.FILES, marks=pytest.mark.slow)])
def test_many_files_make_few_parts(tmp_path, count):
    found = dict(plan.real_files(tmp_path, count))
    assert (found["files listed"], found["parts"], found["new files"]) == (
        count,
        -(-count // 500),
        1,
    )


@pytest.mark.parametrize("share", [1000, pytest.param(100, marks=pytest.mark.slow)])
def test_a_share_of_10_tb_leaves_nothing_out_and_nothing_behind(share):
    found = dict(plan.simulated(10**13 // share, plan.FILES // share, latency=0))
    assert found["(tokens left out)"] == found["(records left out)"] == 0
    assert found["parts"] == 400_000 // share and found["(bytes of manifest)"] < 80e6 / share
    assert found["conclude: files left"] == 0
