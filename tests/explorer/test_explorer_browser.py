"""The explorer in headless Chromium."""

# ruff: noqa: F811

import re
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from explorer_support import MARKUP, ODD_FILE, ODD_LABEL, explored, serving, site  # noqa: F401
from playwright.sync_api import expect
from support import shell

from actdb.index.connection import literal

expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser, site):
    """Holds the token. Any console error, dialog or request to another host fails the test."""
    troubles = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:", sent.url) or troubles.append(sent.url)
        )
        open_page(page, site.link)
        yield page
    assert troubles == []


def settled(page):
    page.wait_for_selector("body:not([aria-busy]) main:not([data-frame])")


def open_page(page, url):
    page.goto(url)
    settled(page)


def files_in(page, panel):
    assert page.evaluate("[...document.images].every(picture => picture.naturalWidth > 0)")
    return page.locator(f"{panel} .tile img").evaluate_all("pictures => pictures.map(picture => picture.alt)")


def files_of(db, sql):
    return [row["file_name"] for row in shell(db, sql)]


def add_category(page, label, name):
    page.get_by_label(label, exact=True).fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_label(f"Remove {name} from {label}")).to_be_visible()
    settled(page)


def test_from_home_to_a_layer_a_unit_a_filter_an_input_and_an_image(tab, explored):
    assert "token" not in tab.url
    tab.locator("#scans .chip", has_text="mixed4e").click()
    expect(tab.locator("#units .card")).to_have_count(48)
    tab.get_by_label("Sort by").select_option("selectivity")
    [best] = shell(explored, "FROM describe_units('4e') ORDER BY selectivity DESC, channel LIMIT 1")
    unit = f"mixed4e:{best['channel']}"
    expect(tab.locator("#units .card b").first).to_have_text(unit)
    tab.locator("#units .card").first.click()
    expect(tab.locator("h1")).to_contain_text(unit)

    open_page(tab, re.sub(r"unit=[^&]+", "unit=4e:245", tab.url))
    unfiltered = files_in(tab, "#highest")
    assert unfiltered == files_of(explored, "FROM top_images('4e:245', k := 20)")
    assert files_in(tab, "#lowest") == files_of(explored, "FROM top_images('4e:245', k := 20, pole := 'min')")
    add_category(tab, "Peak not on", "person")
    add_category(tab, "Excluding", "cat")
    wanted = files_of(explored, "FROM top_peaks('4e:245', k := 20, excluding := ['cat'], peak_off := ['person'])")
    assert files_in(tab, "#highest") == wanted != unfiltered

    tab.locator("#highest summary").click()
    tab.locator("#highest [data-copy]").click()
    expect(tab.locator("#toast")).to_contain_text("Copied")
    assert files_of(explored, tab.evaluate("navigator.clipboard.readText()")) == wanted

    expect(tab.locator("#inputs .card").first.locator("img")).to_have_count(4)
    tab.locator("#inputs .card").first.click()
    expect(tab.locator("h1")).to_contain_text("mixed4d:474")
    top = files_in(tab, "#highest")[0]
    tab.locator("#highest .tile").first.click()
    expect(tab.locator("h1")).to_have_text(top)
    expect(tab.locator("#peak")).to_contain_text("1 of 71")
    [boxes] = shell(
        explored, f"SELECT count(*) AS n FROM objects JOIN images USING (image_key) WHERE file_name = '{top}'"
    )
    expect(tab.locator(".photograph .box")).to_have_count(boxes["n"])
    expect(tab.locator("#units .card")).to_have_count(12)

    tab.go_back()
    expect(tab.locator("h1")).to_contain_text("mixed4d:474")
    tab.go_back()
    expect(tab.locator("h1")).to_contain_text("mixed4e:245")
    assert files_in(tab, "#highest") == wanted
    tab.locator("#readers .card").first.click()
    expect(tab.locator("#unscanned")).to_contain_text("--layer mixed5a")


def test_sql_to_a_sheet_a_table_and_a_file_by_keyboard(tab, explored):
    sql = "FROM activations WHERE layer = 'mixed4e' AND channel = 3 ORDER BY min_value LIMIT 6"
    tab.get_by_role("link", name="SQL").press("Enter")
    tab.locator("#sql").fill("FROM scanz")
    tab.keyboard.press("Control+Enter")
    expect(tab.locator("#problem")).to_contain_text("scanz does not exist")
    expect(tab.locator("#sql")).to_be_focused()
    tab.locator("#sql").fill(sql)
    tab.keyboard.press("Control+Enter")
    expect(tab.locator("#answer .tile")).to_have_count(6)
    assert files_in(tab, "#answer") == files_of(explored, sql)
    tab.locator("#pole-min").press("Enter")
    expect(tab.locator("#answer .tile b").first).to_contain_text("-")
    tab.locator("#view-table").press("Enter")
    expect(tab.locator("#answer tbody tr")).to_have_count(6)
    with tab.expect_download() as saving:
        tab.get_by_role("link", name="CSV").press("Enter")
    assert len(saving.value.path().read_text().splitlines()) == 7

    tab.locator("#narrow").fill("non_cat")
    tab.locator("#reference summary:visible").press("Enter")
    tab.locator("#reference button:visible").press("Enter")
    tab.keyboard.press("Control+Enter")
    expect(tab.locator("#answer .tile")).to_have_count(40)


def test_looking_up_a_bigram(tab, explored):
    [pair] = shell(
        explored,
        "FROM bigrams WHERE neuron = 5 AND confirmed AND text ~ ' \\w\\w \\w\\w' ORDER BY text LIMIT 1",
    )
    tab.keyboard.press("/")
    tab.keyboard.type(pair["text"].strip() + "\n")
    expect(tab.locator("#pair")).to_contain_text(f"{pair['contribution']:.2f}".replace("-", "−"))
    expect(tab.locator("#model-verdict")).to_contain_text("expects it")
    expect(tab.locator("#circuit-verdict")).to_contain_text("notices it" if pair["contribution"] > 4 else "misses it")

    tab.locator(".crumbs a").click()
    tab.get_by_label("Contribution above").fill("0")
    tab.keyboard.press("Enter")
    for panel, query in (("#known", "known_bigrams"), ("#fooled", "false_bigrams")):
        [counted] = shell(explored, f"SELECT count(*) AS n FROM {query}(min_contribution := 0)")
        expect(tab.locator(f"{panel} .count")).to_have_text(f"{counted['n']:,}")


def test_names_labels_notes_and_tokens_stay_text(tab, site, explored):
    [image] = shell(explored, f"FROM images WHERE file_name = {literal(ODD_FILE)}")
    for url, text in [
        (site.url("/unit", unit="4e:7"), f"<script>alert(2)</script>{MARKUP}\\u202e"),
        (site.url("/image", key=image["image_key"]), ODD_LABEL),
        (site.url("/layer", show="noted"), MARKUP),
        (site.url("/find", q="<img"), ODD_FILE),
        (site.url("/sql", sql=f'SELECT note AS "</textarea>{MARKUP[:28]}" FROM notes'), MARKUP),
        (site.url("/bigrams", first="<|endoftext|>", second="<"), "<|endoftext|>"),
    ]:
        open_page(tab, url)
        assert text in tab.locator("main").text_content()
        assert tab.locator("main script, img[onerror]").count() == 0
    open_page(tab, site.url("/unit", unit="4e:7"))
    add_category(tab, "Containing", ODD_LABEL)
    assert files_in(tab, "#highest") == [ODD_FILE]
    assert files_of(explored, tab.locator("#highest .sql code").text_content()) == [ODD_FILE]


def test_no_page_is_wider_than_a_phone(tab, site):
    tab.set_viewport_size({"width": 360, "height": 740})
    for path in (
        "/",
        "/layer",
        "/unit?unit=4e:7",
        "/image?key=5",
        "/bigrams?min_contribution=0",
        "/bigrams?list=names",
        "/bigrams?phrase=ab+cd",
        "/sql?sql=FROM scans",
    ):
        open_page(tab, site.link.partition("/#")[0] + path)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_link_leads_a_colleague_with_a_copy_to_the_same_state(tab, site, explored, tmp_path):
    open_page(tab, site.url("/unit", unit="4e:245"))
    add_category(tab, "Containing", "cat")
    link, shown = tab.url, files_in(tab, "#highest")
    with serving(shutil.copyfile(explored, tmp_path / "theirs.duckdb")) as theirs:
        tab.goto(link.replace(str(site.port), str(theirs.port)))
        expect(tab.locator("h1")).to_contain_text("needs your token")
        other_tab = tab.context.new_page()
        open_page(other_tab, theirs.link)
        expect(tab.get_by_label("Remove cat from Containing")).to_be_visible()
        assert files_in(tab, "#highest") == shown

        other_tab.locator("#find").fill(link)
        other_tab.keyboard.press("Enter")
        expect(other_tab.get_by_label("Remove cat from Containing")).to_be_visible()
        assert f":{theirs.port}/" in other_tab.url


@contextmanager
def other_site(page_text):
    """Another user's server on this machine. Yields its address, and the headers that it is sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(page_text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_another_site_in_the_same_browser_can_neither_read_nor_drive_it(tab, site):
    target = site.url("/sql", sql="FROM scans")
    with other_site(f'<a href="{target}">go</a><iframe src="{target}"></iframe>') as (address, received):
        page = tab.context.new_page()
        page.goto(address)
        assert (
            page.evaluate("url => fetch(url, {credentials: 'include'}).then(r => r.text(), () => 'refused')", target)
            == "refused"
        )
        assert page.frames[1].locator("main").count() == 0
        assert page.evaluate("localStorage.length") == 0
        page.click("a")
        expect(page.get_by_role("heading", name="Open this link?")).to_be_visible()
        assert page.locator("#answer").count() == 0
        page.get_by_role("button", name="Open it").click()
        expect(page.locator("#answer")).to_contain_text("inceptionv1-photos")
    assert received
    assert not any(site.token in headers for headers in received)
