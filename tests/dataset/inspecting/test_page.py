import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser

import pytest

from tests.dataset.inspecting.foreign import UNSAFE, shown, write
from tests.jobs import build, main

# The page stands in a frame of a given width, and this script reports how it was laid out.
PROBE = """<!doctype html><meta charset="utf-8">
<iframe src="page.html" width="WIDTH" height="800" style="border: 0"></iframe><pre></pre>
<script>
onload = () => {
  const view = frames[0], page = view.document, all = s => [...page.querySelectorAll(s)];
  const light = colour => colour.match(/\\d+/g).slice(0, 3).map(v => v / 255)
    .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = e => { const c = view.getComputedStyle(e).backgroundColor;
    return c.startsWith("rgba") ? behind(e.parentElement) : c; };
  const contrast = e => { const a = light(view.getComputedStyle(e).color), b = light(behind(e));
    return Math.max(a / b, b / a); };
  const worded = e => [...e.childNodes].some(node => node.nodeValue?.trim());
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    bars: all("rect, .bar span").filter(e => e.getBoundingClientRect().height > 5).length,
    contrast: Math.min(...all("body *:not(title)").filter(worded).map(contrast)),
    dark: light(behind(page.body)) < 0.2,
    fetched: view.performance.getEntriesByType("resource").length,
  });
};
</script>"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page(tmp_path):
    rows = [(f"the wheel turns {'and turns ' * (n % 9)}{n}", "water") for n in range(40)]
    rows += [(f"河边的磨坊{'转个不停' * (n % 40)}{n}", "磨坊") for n in range(60)]
    rows += [(UNSAFE, "<b>bold</b>"), rows[0]]
    lines = (json.dumps({"text": text, "label": label}) for text, label in rows[-2:] + rows[:-2])
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    options = {"tokenizer": "bytes", "label": "label", "dedup": True, "shards": 2}
    dataset = build(tmp_path, "classify", tmp_path / "rows.jsonl", **options)
    assert shown("inspect", dataset.folder, "--html", tmp_path / "page.html") == ""
    return tmp_path / "page.html"


def test_the_page_holds_counts_labels_histograms_samples_and_code(page):
    parsed = Page(page)
    text = " ".join(parsed.text.split())
    for words in ("read 102", "dropped: duplicate 1", "written 101", "磨坊 60 59.4%", "Record 0"):
        assert words in text
    assert "河边的磨坊转个不停" in text and "tf.io.FixedLenSequenceFeature([], tf.int64)" in text
    charts = [attributes for tag, attributes in parsed.tags if tag == "svg"]
    assert len(charts) == 2 and all(each["aria-label"] for each in charts)
    assert sum(map(int, re.findall(r": (\d+)</title></rect>", page.read_text()))) == 2 * 101


def test_text_stays_text_and_the_page_needs_nothing_else(tmp_path):
    rows = [{UNSAFE: [UNSAFE] * n, f"{UNSAFE}/x": [n / 3], "label": [UNSAFE]} for n in (1, 2, 9)]
    path = write(tmp_path / "<img src=x>", [*rows, UNSAFE.encode()])
    shown("inspect", path, "--html", tmp_path / "page.html")
    parsed = Page(tmp_path / "page.html")
    assert "<script>document.title='run'</script><img src=x>\"'&{{7*7}}\\x1b[2J" in parsed.text
    assert not {"script", "img"} & {tag for tag, _ in parsed.tags}
    links = {found[name] for _, found in parsed.tags for name in ("src", "href") if name in found}
    assert links == {"data:,"} and not re.search(r"url\(|@import|[\x1b\u202e]", parsed.text)


def test_the_page_never_replaces_a_shard(tmp_path):
    paths = [write(tmp_path / name, [{"n": [1]}]) for name in ("a", "b")]
    result = main("inspect", "--html", *paths)
    assert result.returncode == 2 and "is not a page" in result.stderr
    assert paths[0].read_bytes() == paths[1].read_bytes()
    for _ in range(2):
        shown("inspect", paths[0], "--html", tmp_path / "page")


@pytest.mark.slow
@pytest.mark.parametrize(("width", "dark"), [(1200, False), (340, True)])
def test_in_chromium(page, tmp_path, width, dark):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not browser:
        pytest.skip("Chromium is not on the PATH")
    (tmp_path / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", "--dump-dom", f"--user-data-dir={tmp_path}/profile"),
        f"--blink-settings=preferredColorScheme={int(not dark)}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [browser, *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    seen = json.loads(unescape(re.search(r"<pre>(.+?)</pre>", dom)[1]))
    assert seen["title"].endswith("corpusmill inspect")
    for words in ("河边的磨坊", "the wheel turns", "<b>bold</b>", "<script>document.title"):
        assert words in seen["text"]
    assert (seen["overflow"], seen["fetched"], seen["dark"]) == (0, 0, dark)
    assert seen["bars"] > 20 and seen["contrast"] >= 4.5
