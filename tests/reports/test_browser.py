import re

import pytest

from advisor.domain.clock import DAY, HOUR
from advisor.planning.subject import FileSubject
from advisor.reports.digest import build_digest
from advisor.reports.digest.formats import as_html
from advisor.reports.page import render_page
from tests.support.browser import Browser
from tests.support.reports import AWKWARD_NAMES, END, POLICY, renamed, simulated, with_small_tenants

pytestmark = pytest.mark.browser

OFFENDER, THROTTLED = AWKWARD_NAMES[4], AWKWARD_NAMES[-1]


@pytest.fixture(scope="module")
def browser():
    with Browser() as running:
        yield running


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    others = [name for name in AWKWARD_NAMES if name not in (OFFENDER, THROTTLED)]
    awkward = FileSubject(with_small_tenants(others, renamed(etl=OFFENDER, mail=THROTTLED)))
    many = with_small_tenants([f"app-{n}" for n in range(996)], simulated().between(END - 2 * DAY, END).resampled(HOUR))
    (folder / "awkward.html").write_text(render_page(awkward, POLICY), encoding="utf-8")
    (folder / "digest.html").write_text(as_html(build_digest(awkward, POLICY)), encoding="utf-8")
    (folder / "many.html").write_text(render_page(FileSubject(many), POLICY), encoding="utf-8")
    return folder


def test_names_stay_text(browser, pages):
    browser.open(pages / "awkward.html")
    assert set(browser.texts("td .name")) == {*AWKWARD_NAMES, "checkout", "search"}
    assert browser.texts(".who b")[:2] == [OFFENDER, THROTTLED]
    assert browser.texts("h1")[0].startswith(f"{OFFENDER} is starving")
    assert browser.run("[document.images.length, document.scripts.length]") == [0, 2]
    browser.open(pages / "digest.html")
    assert any(action.startswith(f"Cap {OFFENDER} at") for action in browser.texts("ol li"))
    assert browser.run("[document.images.length, document.scripts.length]") == [0, 0]


@pytest.mark.parametrize("name", ["awkward.html", "digest.html"])
@pytest.mark.parametrize("width", [340, 800, 1280])
def test_it_fits_the_screen_and_asks_for_nothing(browser, pages, name, width):
    browser.open(pages / name, width=width)
    browser.run("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert browser.run("document.documentElement.scrollWidth") == width
    assert browser.problems == []
    assert [url for url in browser.requests if not url.startswith("data:")] == [(pages / name).as_uri()]


def test_a_script_that_is_not_the_pages_own_does_not_run(browser, pages, tmp_path):
    page = (pages / "awkward.html").read_text(encoding="utf-8")
    (tmp_path / "page.html").write_text(page.replace("<main>", "<main><script>window.ran = 1</script>"), "utf-8")
    browser.open(tmp_path / "page.html")
    assert browser.run("typeof window.ran") == "undefined"
    assert "Content Security Policy" in str(browser.problems)


def test_the_table_draws_a_page_of_rows_but_searches_them_all(browser, pages):
    browser.open(pages / "many.html")
    assert browser.texts("#count") == ["25 of 1,000"]
    browser.click("#show-more")
    assert len(browser.texts("td .name")) == 125
    browser.type("#search", "APP-99")
    assert sorted(browser.texts("td .name")) == ["app-99", *(f"app-99{n}" for n in range(6))]
    browser.type("#search", "no such tenant")
    assert browser.texts("#count") == ["No match"]


def test_the_table_sorts_by_number_and_by_name(browser, pages):
    browser.open(pages / "many.html")
    browser.click("th:nth-child(3) button")
    assert browser.texts("td .name")[:4] == ["etl", "checkout", "search", "mail"]
    browser.click("th:nth-child(3) button")
    assert browser.texts("td .name")[:3] == ["app-0", "app-20", "app-40"]
    browser.click("th:first-child button")
    assert browser.texts("td .name")[:12] == [f"app-{n}" for n in range(12)]


def test_a_name_opens_its_reason_and_leads_to_its_charts(browser, pages):
    browser.open(pages / "awkward.html")
    browser.type("#search", "checkout")
    browser.click("td .name")
    assert re.match(r"Its \w+ is expected to peak at .* gold gives", browser.texts(".why")[0])
    browser.click(".why a")
    assert browser.texts(".tenant[open] .who b")[-1] == "checkout"
    browser.click("td .name")
    assert browser.texts(".why") == []


def test_the_stack_switches_between_two_weeks_and_the_whole_history(browser, pages):
    shown = "[...document.querySelectorAll('#usage rect.episode')].filter(mark => mark.checkVisibility()).length"
    browser.open(pages / "awkward.html")
    assert browser.run(shown) == 14
    browser.click("label[for=view-2]")
    assert browser.run(shown) == 21


@pytest.mark.parametrize(
    ("scheme", "media", "is_dark_ink"), [("light", "screen", True), ("dark", "screen", False), ("dark", "print", True)]
)
def test_it_follows_dark_mode_except_on_paper(browser, pages, scheme, media, is_dark_ink):
    browser.open(pages / "awkward.html", scheme=scheme, media=media)
    red = int(re.search(r"\d+", browser.run("getComputedStyle(document.querySelector('h2')).color"))[0])
    assert (red < 128) == is_dark_ink
