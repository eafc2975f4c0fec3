import shutil

import polars as pl
import pytest
from planted import tastes
from playwright.sync_api import expect, sync_playwright
from served import TOKEN, in_thread

import borrow

MARKUP = '<img src=x onerror="document.title=1"><script>alert(1)</script>"12345678901234567890'
LARGE = 2**63 - 1_000
"""JavaScript rounds every id from here up to the same number."""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def model():
    rows = tastes(6, users=120, items=60).select(pl.all().str.slice(1).cast(pl.Int64) + LARGE)
    items = pl.DataFrame({"item": range(LARGE, LARGE + 60), "stock": [0, 1, 2] * 20})
    items = items.with_columns(title=pl.format("No. {}. ", pl.col("item") - LARGE) + MARKUP)
    data = borrow.Dataset(borrow.Events(rows), items=borrow.ItemAttributes(items))
    return borrow.fit(data, effort="quick", threads=1)


@pytest.fixture(scope="module")
def url(model, saved):
    with in_thread(saved(model), token=TOKEN) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, url):
    """It must load nothing from another host, and break no rule of its content security policy."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults


def shows(page, lists):
    expect(page.locator("#list .words small")).to_have_text(lists["item"].cast(pl.String).to_list())


def test_pick_a_user_or_build_a_history_and_see_the_list_with_reasons(page, url, model):
    assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
    page.get_by_label("token").fill("not-the-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("token").fill(TOKEN)
    page.keyboard.press("Enter")
    shows(page, model.recommend(anonymous=True))

    user = LARGE + 7
    page.get_by_label("User").fill(str(user))
    page.get_by_role("button", name=str(user)).click()
    lists = model.recommend(user, explain=True)
    shows(page, lists)
    expect(page.locator("#heading")).to_have_text(f"For {user}")
    expect(page.locator("#list .reason")).to_have_text(lists["reason"].to_list())
    expect(page.locator("#stored .name").first).to_contain_text(MARKUP)

    page.get_by_label("User").fill("")
    page.get_by_placeholder("Search items").fill("no. 13.")
    page.keyboard.press("Enter")
    history = pl.DataFrame({"user": [0], "item": [LARGE + 13]})
    shows(page, model.recommend(history=history))
    page.get_by_label("Only items where").fill("stok > 0")
    page.keyboard.press("Tab")
    expect(page.get_by_role("alert")).to_contain_text("stock")
    page.get_by_label("Only items where").fill("stock > 0")
    page.keyboard.press("Enter")
    shows(page, model.recommend(history=history, item_where="stock > 0"))
    expect(page.get_by_role("alert")).to_be_hidden()

    assert (page.title(), page.locator("img, body script").count()) == ("borrow", 0)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("() => document.documentElement.scrollWidth") <= width
    page.get_by_role("button", name="Remove").click()
    shows(page, model.recommend(anonymous=True, item_where="stock > 0"))


@pytest.mark.slow
def test_the_api_docs_can_send_a_request(page, url):
    page.goto(f"{url}/docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(TOKEN)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    page.locator("#operations-Ask-recommend .opblock-summary-control").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"source": "fallback"')
