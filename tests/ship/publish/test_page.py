"""The HTML report."""

import itertools
from html.parser import HTMLParser

import pytest

from envbuild.core.report import Check, Coverage, Finding, Output, Part, Report
from envbuild.ship.report.cloud import draw_cloud
from envbuild.ship.report.page import html_report

CUBE = [list(corner) for corner in itertools.product((0, 1), repeat=3)]


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.rows, self.text = [], [], ""
        self.feed(html_report(report))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.row_start = len(self.text)
        self.text += " "

    def handle_endtag(self, tag):
        if tag == "tr":
            self.rows.append(" ".join(self.text[self.row_start :].split()))

    def handle_data(self, data):
        self.text += data


def fps(**data):
    return Check(name="fps", device="cpu", status="passed", data=data)


def report(word="plain", **fields):
    usual = {
        "name": word,
        "status": "passed",
        "engine": "docker",
        "python": "3.11",
        "cuda": "11.8",
        "torch": "2.3.1",
        "gpus": (word,),
        "bundle": (Output(path=word, size=5),),
        "layers": (
            Part(name="base", size=50_000_000),
            Part(name=word, size=2_000_000_000, packages=(word, "numpy")),
        ),
        "findings": (Finding(code="x", severity="warning", cause=word, fix=word, file=word),),
        "coverage": (
            Coverage(package="torch", gpu="T4", verdict="machine code"),
            Coverage(package="torch", gpu=word, verdict="ptx"),
            Coverage(package="ops", gpu=word, verdict="none"),
        ),
        "checks": (
            fps(points=CUBE, sampled=[0, 7]),
            Check(name=word, device="cuda", status="skipped", reason=word),
        ),
        "seconds": {word: 125.2, "audit": 0.0},
    }
    return Report(**{**usual, **fields})


def test_it_shows_gpus_checks_sizes_and_times():
    page = Page(report())
    assert {
        "Package T4 plain",
        "torch machine code ptx",
        "ops unchecked none",
        "plain cuda skipped plain",
        "plain plain, numpy 2.0 GB",
        "plain 2 min 5 s",
    } <= set(page.rows)
    widths = [given["style"] for tag, given in page.tags if "style" in given]
    assert widths == [f"width: {percent}%" for percent in (100.0, 2.5, 100.0, 0.0)]
    circles = [given.get("class") for tag, given in page.tags if tag == "circle"]
    assert circles == [None] * 6 + ["sampled"] * 2


def test_it_says_when_no_gpu_was_used():
    on_gpu = (Check(name="convolution", device="cuda", status="passed"),)
    assert "No check passed on a GPU" in Page(report()).text
    assert "No check passed on a GPU" not in Page(report(checks=on_gpu)).text
    assert "No check passed on a GPU" not in Page(report(cuda="cpu")).text


def test_failures_come_first():
    checks = (fps(), Check(name="knn", device="cpu", status="failed", reason="wrong"))
    rows = Page(report(checks=checks)).rows
    assert rows.index("knn cpu failed wrong 0.0 s") < rows.index("fps cpu passed 0.0 s")


def test_checks_skipped_for_one_reason_share_a_row():
    reasons = {"knn": "no GPU", "nccl": "one GPU", "fps": "no GPU"}
    checks = [Check(name=n, device="cuda", status="skipped", reason=r) for n, r in reasons.items()]
    page = Page(report(checks=checks))
    assert {"2 checks knn, fps cuda skipped no GPU", "nccl cuda skipped one GPU"} <= set(page.rows)
    assert "3 skipped" in page.text


def test_users_text_stays_text_and_nothing_is_fetched():
    markup = '</title></td><script src="x.js">{{ 1 + 1 }} &amp; 点云'
    page = Page(report(markup))
    assert page.tags == Page(report()).tags
    assert markup in page.text
    assert not any({"src", "href"} & given.keys() or tag == "script" for tag, given in page.tags)


def test_a_build_that_stopped_early_has_a_page():
    empty = dict.fromkeys(("layers", "checks", "coverage", "findings", "bundle", "gpus"), ())
    assert "It did not run." in Page(report(status="failed", seconds={}, **empty)).text


def test_the_cloud_fills_the_picture_wherever_it_lies():
    moved = [[1000 + 0.01 * value for value in point] for point in CUBE]
    dots, same = (draw_cloud(fps(points=points, sampled=[])).dots for points in (CUBE, moved))
    assert [(dot.x, dot.y) for dot in dots] == [(dot.x, dot.y) for dot in same]
    assert len({(dot.x, dot.y) for dot in dots}) == 8
    assert max(max(abs(dot.x), abs(dot.y)) for dot in dots) == 100
    assert len(draw_cloud(fps(points=[[1, 1, 1]] * 5000, sampled=[9999])).dots) == 1024


@pytest.mark.parametrize("points", [[], 7, [[1, 2]], [["a", 2, 3]], [[float("nan"), 0, 0]]])
def test_a_broken_cloud_is_left_out(points):
    page = Page(report(checks=(fps(points=points, sampled=[0]),)))
    assert "svg" not in dict(page.tags)
