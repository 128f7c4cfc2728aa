import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from jaxpc.report import Sample, charts, write_report

MARKUP = "</script><b>$x$ &amp;"
SCORES = {
    "oa": 0.7,
    "macc": 0.625,
    "miou": 0.47,
    "iou": {MARKUP: 2 / 3, "pole": 0.25, "absent": None},
    "confusion": [[6, 2, 0], [1, 1, 0], [0, 0, 0]],
    "points": 10,
}
HISTORY = [
    {"step": 1, "loss": 2.0, "val_miou": None},
    {"step": 2, "loss": float("nan")},
    {"step": 3, "loss": 1.0, "val_miou": 0.4},
]
SAMPLE = Sample(MARKUP, np.random.default_rng(0).random((90, 3)), np.arange(90) % 3 - 1, np.arange(90) % 2)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip() and self.lasttag not in ("script", "style"):
            self.texts.append(data.strip())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, title=MARKUP, facts={MARKUP: MARKUP}, scores=SCORES, history=HISTORY, sample=SAMPLE)
    return path


def test_names_stay_text_and_nothing_is_fetched(report):
    source = report.read_text(encoding="utf-8")
    page = Page(source)
    assert MARKUP not in source
    assert page.texts.count(MARKUP) == 7  # title, heading, a fact's two cells, a class, a row and a column
    assert [a[key][:14] for _, a in page.tags for key in ("src", "href") if key in a] == ["data:image/png"]


def test_the_tables_follow_the_confusion_matrix(report):
    text = " ".join(Page(report.read_text(encoding="utf-8")).texts)
    assert "pole 25.0 33.3 50.0 2 absent n/a n/a n/a 0" in text  # IoU, precision, recall, points
    assert f"{MARKUP} 75.0 25.0 pole 50.0 50.0 absent" in text


def test_curves_skip_what_the_history_lacks():
    drawn = {figure.layout.title.text: [line.x for line in figure.data] for figure in charts.curves(HISTORY)}
    assert drawn == {"Loss": [(1, 2, 3)], "Validation mIoU": [(3,)]}


def test_the_3d_view_thins_common_classes_first_and_escapes_names(monkeypatch):
    monkeypatch.setattr(charts, "POINTS_IN_3D", 300)
    truth = (np.arange(3000) < 50).astype(int)
    sample = Sample("a", np.random.default_rng(0).random((3000, 3)), truth, truth)
    shown = {t.name: len(t.x) for t in charts.cloud(sample, ["<b>", "pole"]).data if t.visible}
    assert shown == {"&lt;b&gt;": 250, "pole": 50}


@pytest.mark.parametrize("sample", [None, SAMPLE, SAMPLE.subset(np.arange(0))])
def test_a_report_without_scores(tmp_path, sample):
    write_report(tmp_path / "r.html", title="Run", facts={"Steps": "0"}, scores=None, sample=sample)
    texts = Page((tmp_path / "r.html").read_text(encoding="utf-8")).texts
    assert "Steps" in texts
    assert "Confusion" not in texts
    assert ("In 3-D" in texts) == (sample is not None)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize(("button", "legend"), [(0, [MARKUP, "pole"]), (2, ["correct", "wrong"])])
def test_a_browser_draws_the_charts_and_switches_colouring(report, tmp_path, button, legend):
    click = f"document.querySelectorAll('.updatemenu-button')[{button}].dispatchEvent(new Event('click'))"
    page = tmp_path / "clicked.html"
    page.write_bytes(report.read_bytes() + f"<script>setTimeout(() => {click}, 2000)</script>".encode())
    flags = "--headless --no-first-run --disable-quic --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-unsafe-swiftshader --virtual-time-budget=5000 --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    texts = Page(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()).texts
    assert "Validation mIoU" in texts
    assert set(legend) < set(texts[texts.index("In 3-D") :])
