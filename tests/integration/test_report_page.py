"""report.html in a real browser."""

import os
import shutil

import pytest
import sample_runs
from histories import build_run_result, make_completed_job, make_enqueue_events, make_history, make_inspection
from playwright.sync_api import expect, sync_playwright
from queuequake.report import write_reports

PHONE = {"width": 360, "height": 740}
RUNS = [
    sample_runs.build_mixed_run,
    sample_runs.build_comparison_run,
    sample_runs.build_sweep_run,
    sample_runs.build_hunt_run,
    sample_runs.build_injection_run,
]
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
# The lowest WCAG contrast ratio between any text and what is behind it.
MIN_CONTRAST_SCRIPT = """() => {
  const channels = color => color.match(/[\\d.]+/g).map(Number);
  const light = color => channels(color).slice(0, 3).map(value => value / 255)
    .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = element => {
    const color = getComputedStyle(element).backgroundColor;
    return channels(color)[3] === 0 ? behind(element.parentElement) : color;
  };
  const ratios = [...document.body.querySelectorAll(':not(svg, svg *)')]
    .filter(each => each.textContent.trim())
    .map(each => light(getComputedStyle(each).color) / light(behind(each)));
  return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("no chromium on PATH; install it, or set CHROMIUM to its path")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open the page of a result. The test fails if the page asks for anything else, or logs an error."""
    address, unexpected = (tmp_path / "report.html").as_uri(), []

    def open_page(result, **options):
        write_reports(result, tmp_path)
        page = browser.new_page(offline=True, **options)
        page.on("request", lambda request: request.url == address or unexpected.append(request.url))
        page.on("console", lambda message: unexpected.append(message.text))
        page.on("dialog", lambda dialog: (unexpected.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert unexpected == []


@pytest.mark.parametrize("run", RUNS)
def test_the_page_fits_a_phone_with_the_answer_on_its_first_screen(visit, tmp_path, run):
    page = visit(run(tmp_path), viewport=PHONE)
    expect(page.locator("h1")).to_be_in_viewport()
    page.evaluate(OPEN_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 23, 27)")]
)
def test_all_text_stands_out_in_both_colour_schemes(visit, tmp_path, scheme, background):
    page = visit(sample_runs.build_mixed_run(tmp_path), color_scheme=scheme)
    expect(page.locator("body")).to_have_css("background-color", background)
    assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5


def test_the_grid_tells_loss_duplicates_and_unknown_apart_by_word_and_colour(visit, tmp_path):
    row = visit(sample_runs.build_mixed_run(tmp_path)).locator(".grid tbody tr", has_text="kill worker")
    chips = row.locator("td a:first-child .chip")
    expect(chips).to_have_text(["1 lost", "no loss, 1 duplicate", "unknown"])
    assert len(set(chips.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)"))) == 3


def test_the_keyboard_leads_from_the_grid_to_a_trace(visit, tmp_path):
    page = visit(sample_runs.build_mixed_run(tmp_path))
    step = page.get_by_text("effect skipped for worker-2")
    expect(step).to_be_hidden()
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_contain_text("shop / stream")
    page.keyboard.press("Enter")
    expect(page.locator("#case-2")).to_be_in_viewport()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(step).to_be_visible()


def test_the_timeline_marks_a_lost_job_in_the_lane_of_its_worker(visit, tmp_path):
    case = visit(sample_runs.build_mixed_run(tmp_path)).locator("#case-1")
    lane = case.locator(".timeline > span:text-is('worker-1') + .lane")
    expect(lane.get_by_title("b: lost")).to_be_visible()
    expect(lane.locator(".band")).to_be_visible()


def test_hostile_text_is_shown_as_text(visit, tmp_path):
    page = visit(sample_runs.build_injection_run(tmp_path))
    expect(page.locator("script, img")).to_have_count(0)
    expect(page.locator("header")).to_contain_text("<script>alert(1)</script>")


def test_the_page_does_not_grow_with_the_jobs(visit, tmp_path):
    jobs = [make_completed_job(f"k{n}") if n % 2 else make_enqueue_events(f"k{n}") for n in range(20_000)]
    page = visit(build_run_result(tmp_path, {"default": [make_history(*jobs, make_inspection())]}))
    expect(page.locator("h1")).to_contain_text("10,000 of 20,000 jobs were lost")
    assert (tmp_path / "report.html").stat().st_size < 100_000
