import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import polars as pl
import pytest

from borrow.datasets.shop import generate_shop
from borrow.evaluation import evaluate
from borrow.evaluation.report.charts import Axis
from borrow.evaluation.report.words import figure, percent

MARKUP = '<img src=x onerror="document.title=1"></ul><script>alert(1)</script>{{ 7 * 7 }}'
SIGNAL = "<u>[bold]cart\x1b[2j"


@pytest.fixture(scope="module")
def evaluation():
    shop = generate_shop(users=500, items=150)
    items = shop.items.with_columns(title=MARKUP + "x" * 80 + pl.col("title"))
    events = shop.events.with_columns(pl.col("behaviour").cast(pl.String).replace("cart", SIGNAL))
    return evaluate(
        replace(shop, items=items, events=events).dataset(), ["touched", "ease"], audit="full", windows=2
    )


def test_the_page_opens_with_the_findings_and_needs_nothing_else(evaluation):
    page = evaluation.to_html()
    sections = re.findall('<section id="(.*?)"', page)
    assert sections == ["findings", "models", "signals", "for-whom", "calibration", "examples", "method"]
    text = html.unescape(re.sub("<.*?>", "", page))
    assert all(finding in text for finding in evaluation.findings)
    assert f"The {SIGNAL} signal helps" in text
    assert not re.search(r"https?:|url\(|<link|<script|<img", page)


def test_names_stay_text_in_the_page_the_notebook_and_the_terminal(evaluation):
    page = evaluation.to_html(title=MARKUP)
    assert MARKUP in html.unescape(page)
    assert "<u>" not in page
    (framed,) = re.fullmatch(
        '<iframe sandbox [^<>]* srcdoc="([^<>"]*)"></iframe>', evaluation._repr_html_()
    ).groups()
    assert html.unescape(framed) == evaluation.to_html()
    assert r"<u>[bold]cart\x1b[2j" in repr(evaluation)
    assert "\x1b" not in repr(evaluation)


def test_no_user_is_named(evaluation):
    assert len(evaluation.result["examples"]) == 4
    assert not re.search(r"C1\d{3}", evaluation.to_html() + evaluation.to_json())


@pytest.mark.parametrize(
    "values", [[], [0], [None], [0.31, 0.02], [-0.004, 0.2], [-3, -2], [0.8712, 0.8713], [5, 5]]
)
@pytest.mark.parametrize("zero", [True, False])
def test_an_axis_takes_in_its_values_with_a_few_ticks(values, zero):
    axis = Axis.over(values, zero)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.at(value) <= 100 for value in [*values, *axis.ticks] if value is not None)


def test_figures_are_written_without_a_negative_zero():
    assert [figure(-1e-9, signed=True), figure(19.034), figure(None)] == ["+0.0000", "19.03", "n/a"]
    assert [percent(-1e-9, signed=True), percent(0.034), percent(0.456)] == ["+0.0%", "3.4%", "46%"]


MEASURE = """<script>
const measure = frame => {
  const page = frame.contentDocument;
  page.querySelectorAll("details").forEach(details => details.open = true);
  const inside = dot => {
    const [inner, outer] = [dot, dot.parentNode].map(node => node.getBoundingClientRect());
    return outer.width > 60 && inner.width > 0 && inner.right > outer.left && inner.left < outer.right;
  };
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    dots: [...page.querySelectorAll(".dot")].map(inside),
    foreign: page.querySelectorAll("img, script, u").length,
    item: page.querySelector("#examples li").innerText,
  };
};
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
</script>"""


def test_in_a_browser_it_fits_wide_and_narrow_and_markup_stays_text(evaluation, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    page = html.escape(evaluation.to_html())
    frames = "".join(f'<iframe width="{width}" srcdoc="{page}"></iframe>' for width in (1280, 360))
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{frames}{MEASURE}', encoding="utf-8")
    offline = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"
    flags = f"--headless --disable-gpu --no-first-run {offline} --dump-dom".split()
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frames.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    wide, narrow = json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.DOTALL)[1]))
    for seen in (wide, narrow):
        assert (seen["overflow"], seen["foreign"]) == (0, 0)
        assert len(seen["dots"]) > 20
        assert all(seen["dots"])
        assert seen["item"].startswith(MARKUP)
