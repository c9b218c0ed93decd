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


@pytest.mark.parametrize("share", [100, pytest.param(1, marks=pytest.mark.slow)])
def test_a_plan_of_10_tb_leaves_nothing_out(share):
    found = dict(plan.simulated(10**13 // share, plan.FILES // share))
    assert found["tokens left out"] == found["records left out"] == 0
    assert found["parts"] == 400_000 // share and found["bytes of manifest"] < 60e6 / share
