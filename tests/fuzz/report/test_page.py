"""The HTML report, in a real Chromium."""

import shutil

import attrs
import pytest

from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.fuzz.store.entry import Diagnosis
from seqfuzz.oracles.verdict import Outcome, Verdict
from tests.support import (
    HOSTILE,
    ROOT,
    SOUND_ON_ORT,
    campaign,
    entry_of,
    in_process,
    planted,
    store,
)

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
ENTRIES = {entry.id: entry for entry in load_corpus([ROOT / "corpus"]).entries.values()}
ROWS = "#findings tbody tr"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on the path")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Any script error, dialog or request beyond the file itself fails the test."""
    problems, contexts = [], []

    def open_page(path, anchor="", **options):
        contexts.append(
            browser.new_context(
                offline=True, permissions=["clipboard-read", "clipboard-write"], **options
            )
        )
        page = contexts[-1].new_page()
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or problems.append(r.url))
        page.goto(path.as_uri() + anchor)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def report_of(corpus, folder):
    assert in_process("report", "--corpus", corpus, "--out", folder / "report.html").returncode == 0
    return folder / "report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return report_of(ROOT / "corpus", tmp_path_factory.mktemp("page"))


def test_the_keyboard_alone_finds_opens_copies_and_closes(visit, report):
    page = visit(report)
    page.keyboard.type("/openvino peepholes")
    expect(page.locator(ROWS)).to_have_count(1)
    for key in ("Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#finding-title")).to_have_text(ENTRIES["320f5f6e"].title)
    expect(page.locator(".diagram strong")).to_have_text(["x", "LSTM", "y"])
    page.keyboard.press("c")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == reproducer(ENTRIES["320f5f6e"])
    page.keyboard.press("Escape")
    expect(page.locator(f"{ROWS} a")).to_be_focused()

    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#grid-readout")).to_contain_text("onnx/onnxruntime with recurrent")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#count")).to_contain_text("on openvino with recurrent")
    assert 0 < page.locator(ROWS).count() < len(ENTRIES)


def test_the_versions_are_on_the_first_screen_and_each_topic_of_the_grid_fits_it(visit, report):
    page = visit(report, viewport={"width": 1024, "height": 700})
    expect(page.locator("#versions")).to_be_in_viewport()
    expect(page.locator("#versions")).to_contain_text(ENTRIES["320f5f6e"].versions["openvino"])
    shown = []
    for topic in page.locator("#topics input").all():
        topic.check()
        assert page.locator("#grid-box").evaluate("box => box.scrollWidth <= box.clientWidth")
        shown += page.locator("#grid thead span").all_text_contents()
    assert set(shown) >= {feature for entry in ENTRIES.values() for feature in entry.features}


def test_the_table_filters_and_sorts(visit, report):
    page = visit(report)
    page.select_option("#status", "fixed")
    fixed = sorted(entry.id for entry in ENTRIES.values() if entry.status == "fixed")
    for order in (fixed, fixed[::-1]):
        page.get_by_role("button", name="Id").first.click()
        expect(page.locator(f"{ROWS} td.id")).to_have_text(order)
    page.click("#clear")
    expect(page.locator(ROWS)).to_have_count(len(ENTRIES))


def test_the_plot_and_the_heat_map_show_the_wrong_time_steps(visit, report):
    failure = ENTRIES["fa5d85f5"].failure
    wrong = (abs(failure.actual - failure.expected) > failure.budget).ravel().tolist()
    page = visit(report, "#finding=fa5d85f5")
    dots, cells = (page.locator(marks).all() for marks in ("#error-plot circle", "#heat-map td"))
    assert [dot.get_attribute("class") == "beyond" for dot in dots] == wrong
    assert [cell.get_attribute("class") != "out-0" for cell in cells] == wrong


def test_every_finding_opens_and_fits_a_phone(visit, report):
    page = visit(report, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(f"{ROWS} a").first.click()
    expect(page.locator("dialog")).to_be_visible()
    for position in range(len(ENTRIES)):
        broken = "/NaN|undefined/.test(finding.querySelector('svg')?.outerHTML ?? '')"
        state = f"[position.textContent, finding.scrollWidth, {broken}]"
        assert page.evaluate(state) == [f"{position + 1} of {len(ENTRIES)}", 360, False]
        page.keyboard.press("j")


def test_it_follows_the_systems_colours_and_can_be_switched(visit, report):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    light, dark = (visit(report, color_scheme=scheme) for scheme in ("light", "dark"))
    assert (is_dark(light), is_dark(dark)) == (False, True)
    dark.click("#theme")
    assert not is_dark(dark)


def test_text_stays_text(visit, tmp_path):
    failure = Outcome(Verdict.ERROR, step=0, message=HOSTILE, details=(HOSTILE,))
    texts = dict.fromkeys(("title", "note", "reason", "via"), HOSTILE)
    entry = entry_of(
        **texts,
        failure=failure,
        routes={HOSTILE: Verdict.ERROR},
        diagnosis=Diagnosis("", HOSTILE, 3),
    )
    store(tmp_path / "corpus", entry)
    page = visit(report_of(tmp_path / "corpus", tmp_path), "#finding=0123abcd")
    for place in ("#finding-title", ".diagnosis", "dl:visible", "#reproducer", ROWS, "#grid"):
        expect(page.locator(place)).to_contain_text(HOSTILE[:40])
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2


@pytest.mark.slow
@pytest.mark.long
def test_a_thousand_findings_and_none(visit, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    expect(visit(report_of(corpus, tmp_path)).locator("#count")).to_have_text("0 findings")
    entry = ENTRIES["320f5f6e"]
    store(corpus, *(attrs.evolve(entry, id=f"{index:08x}") for index in range(1000)))
    page = visit(report_of(corpus, tmp_path))
    expect(page.locator(ROWS)).to_have_count(1000)
    page.keyboard.type("/")
    for key in ("Enter", "End", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#position")).to_have_text("1,000 of 1,000")


def test_a_campaigns_page_counts_what_it_tried(visit, tmp_path):
    flags = ["--routes=onnx/onnxruntime", "--with=gru", "--cases=12", "--seed=3", "--workers=1"]
    flags += [SOUND_ON_ORT, "--without=stacked,stateful,wide,long"]
    _, summary = campaign(tmp_path, *flags, "--python", planted(tmp_path, "wrong"))
    counts, page = summary["routes"]["onnx/onnxruntime"], visit(tmp_path / "run/report.html")
    judged = f"{counts['agree'] + counts['mismatch']} cases judged, {counts['mismatch']} failed"
    expect(page.get_by_label(f"with gru: {judged}; needed by 1 finding")).to_have_count(1)
    expect(page.locator("#timeline .legend li")).to_have_text(["12 judged", "0 known", "1 new"])
    expect(page.locator(f"{ROWS} td.hits")).to_have_text([str(summary["findings"][0]["hits"])])
