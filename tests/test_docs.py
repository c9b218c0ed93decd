"""Every sh and python block of the docs runs, and every link leads somewhere."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import corpusmill
from corpusmill.transforms.recipes import RECIPES
from tests.conftest import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "deploy" / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]
_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.S | re.M)
# CI runs these two itself, and tests/test_installs.py runs the demo.
_SET_UP = re.compile(r"^scripts/(demo|test)\b.*\n", re.M)


def pages(slow=False):
    for page in PAGES:
        marks = [pytest.mark.slow] if slow and page.parent != ROOT else []
        yield pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize(
    "page", [p for p in pages(slow=True) if _BLOCK.search(p[0][0].read_text())]
)
def test_the_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"__name__": "__main__"}
    for language, code in _BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        script = ["bash", "-euo", "pipefail", "-c", _SET_UP.sub("", code)]
        ran = subprocess.run(script, capture_output=True, text=True, errors="replace")
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"


@pytest.mark.parametrize("page", list(pages()))
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_links_to_every_page():
    linked = {ROOT / each for each in re.findall(r"\]\(([^)#]+)", PAGES[0].read_text())}
    assert set(PAGES[1:]) - linked == set()


@pytest.mark.slow
def test_the_readmes_job_mixes_a_crawl_with_books(real, tmp_path):
    for name, original in {
        "crawl.warc": "web/dolma_sample.warc.gz",
        "mill.txt": "english/alice.txt",
        "questions.jsonl": "tables/jsonl/gsm8k_test.jsonl",
    }.items():
        (tmp_path / name).symlink_to(real / original)
    job = tmp_path / "mix.toml"
    text = re.search(r"mix.toml <<'END'\n(.*?)END", PAGES[0].read_text(), re.S)[1]
    job.write_text(text.replace("examples/data/", ""))
    counts = corpusmill.build(job).counts
    assert [each.epochs for each in counts.sources.values()] == [1, 2]
    assert "not sampled" not in counts.rows_dropped


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_has_a_page_and_an_example_whose_loss_falls(recipe, tmp_path):
    assert ROOT / "docs" / "recipes" / f"{recipe}.md" in PAGES
    first, last = runpy.run_path(str(ROOT / "examples" / f"{recipe}.py"))["main"](str(tmp_path))
    assert last < 0.9 * first
