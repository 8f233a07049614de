"""The HTML report in headless Chromium."""

import os
import shutil

import pytest
import torch

from goldenstore.model.result import Finding, InputTensor, Report, Result
from goldenstore.reports.html_report import write_html
from goldenstore.reports.json_report import write_json
from tests.support import golden, record_call, replay_case

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright: `make test-stacks` installs it")

CHROMIUM = os.environ.get("GOLDEN_CHROMIUM") or shutil.which("chromium")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH, or in GOLDEN_CHROMIUM")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The page may ask for nothing but itself, and raise no error."""
    page, events, path = browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", events.append)
    page.on("console", events.append)
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or events.append(request.url))

    def open_page(report=None, fragment=""):
        if report:
            write_html(report, path)
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    page.close()
    assert events == []


def half_without_tail(a, b):
    return (a + b) * (torch.arange(a.shape[1]) < (a.shape[1] // 16 * 16 if a.dtype == torch.float16 else 999))


@pytest.fixture(scope="module")
def report():
    results = []
    for dtype in (torch.float16, torch.float32):
        for width in (16, 24, 32, 40, 48):
            a, b = torch.rand(2, 4, width, generator=torch.Generator().manual_seed(0)).add(1).to(dtype)
            recording = record_call("torch.add", a.clone(), b.clone(), case_id=f"add/{dtype}/{width}")
            results.append(replay_case(recording, half_without_tail))
            results[-1].rerun = f"golden replay b.h5 -k {results[-1].id}"
    results.append(Result("mm/big", "torch.mm", "skipped", "not enough memory"))
    return Report("replay", results, {"device": "cpu (self-check)"})


def ids(page):
    return page.locator(".case .id").all_text_contents()


def test_a_saved_report_shows_the_overview_and_each_failure(show, report, tmp_path):
    write_json(report, tmp_path / "run.json")
    assert golden("report", tmp_path / "run.json", "--html", tmp_path / "report.html").exit_code == 1
    page = show()
    assert page.inner_text("h1") == "2 failed, 8 passed, 1 skipped"
    assert "cpu (self-check)" in page.inner_text("#environment")
    assert "float16 with a last dimension that is no multiple of 16" in page.inner_text(".group")
    assert page.locator("#grid button").all_text_contents()[0] == "2 of 5"
    assert "tail of axis 1" in page.inner_text(".diagnosis")
    assert page.inner_text(".command pre") == "golden replay b.h5 -k add/torch.float16/24"
    assert page.locator(".worst tbody tr").count() == 5
    assert "32" in page.inner_text(".histogram").split()
    reds = page.evaluate(
        """() => [...document.querySelector("canvas").getContext("2d").getImageData(0, 0, 24, 1).data]"""
    )
    assert [red > blue for red, blue in zip(reds[::4], reds[2::4], strict=True)] == [False] * 16 + [True] * 8
    used = report.cases[0].outputs[0].used
    assert page.locator(".case", has_text="float16/16").locator(".budget").inner_text() == f"{used:.0%}"


def test_search_filters_groups_and_the_grid_choose_cases(show, report):
    page = show(report)
    page.fill("#q", "FLOAT32 /4")
    assert ids(page) == ["add/torch.float32/40", "add/torch.float32/48"]
    page.reload()
    assert len(ids(page)) == 2
    page.click(".group")
    assert ids(page) == ["add/torch.float16/24", "add/torch.float16/40"]
    page.locator(".case summary").nth(1).click()
    playwright.expect(page.locator("canvas")).to_have_count(2)
    page.click("#grid button.bad")
    page.select_option("#status", "passed")
    assert ids(page) == [f"add/torch.float16/{width}" for width in (16, 32, 48)]
    page.fill("#q", "nothing like it")
    assert page.inner_text("#cases") == "No case matches."
    page.click("#clear")
    assert len(ids(page)) == 11


def test_text_stays_text(show):
    text = "</script><!--<script><b id=mine>名字</b>$style &amp; \x1b"
    wrong = Finding(text, "mismatch")
    failed = Result(text, text, "failed", text, (text,), {text: text}, (text,), (wrong,), traceback=text, rerun=text)
    failed.input_tensors, failed.headline, failed.diagnosis = (InputTensor(text, ()),), text, text
    page = show(Report("replay", [failed, Result("b", text, "skipped", text)], {text: text}, False, text))
    assert page.locator("#mine").count() == 0
    assert ids(page)[0] == page.inner_text(".command pre") == text.replace("\x1b", "\\x1b")
    page.click("#grid button.bad")
    assert len(ids(page)) == 1


def test_an_empty_report_opens(show):
    assert show(Report("replay", [])).inner_text("h1") == "No case ran"


def test_50000_cases_are_drawn_a_page_at_a_time(show, report):
    many = [Result(f"case/{number}.", "torch.add", "passed", "") for number in range(50000)]
    page = show(Report("replay", [*many, *report.cases]))
    assert page.locator("*").count() < 2000
    page.click("#more")
    assert len(ids(page)) == 200
    page.fill("#q", "/49999.")
    assert ids(page) == ["case/49999."]


def test_inconclusive_cases_are_counted_apart_and_each_case_shows_its_power(show):
    sharp = Result("a/sharp", "a", "passed", "", outputs=(Finding("output", used=0.2, detects=0.004),))
    loose = Result("a/loose", "a", "inconclusive", "twice as large", outputs=(Finding("output", detects=12.3),))
    page = show(Report("replay", [sharp, loose]))
    assert page.inner_text("h1") == "1 passed, 1 inconclusive"
    assert page.inner_text("#grid button") == "1 of 2 inconclusive"
    assert page.locator(".power").all_inner_texts() == ["detects 1230%", "detects 0.4%"]
    page.select_option("#status", "inconclusive")
    assert page.locator(".case .id").all_inner_texts() == ["a/loose"]


def test_a_run_leads_with_its_first_fault_and_has_a_module_tree_and_curves(show):
    results = []
    for step in range(2):
        for module in ("embed", "layers.1.mlp", "layers.1", "layers.12.mlp", "layers.12", ""):
            used = 30 if (module, step) == ("layers.1.mlp", 1) else 0.3
            status, outputs = "failed" if used > 1 else "passed", (Finding("output", used=used),)
            where = {"module": module, "step": step, "drift": used / 100, "honest_drift": 0.004}
            results.append(Result(f"{step}/{module}", "module", status, "", outputs=outputs, **where))
    page = show(Report("replay", results))
    assert page.inner_text(".first b") == "layers.1.mlp, step 1"
    assert page.locator("#tree .id").all_inner_texts() == ["(model)", "embed", "layers", "1", "mlp", "12", "mlp"]
    assert page.locator("circle.bad title").all_text_contents() == ["layers.1, step 1: 30", "layers.1, step 1: 0.003"]
    page.click("#tree [title='layers.1'] button")
    assert ids(page) == ["1/layers.1.mlp", "0/layers.1.mlp", "0/layers.1", "1/layers.1"]
    page.locator("circle.bad").first.click()
    assert ids(page) == ["1/layers.1.mlp", "1/layers.1"]


def test_every_dtype_column_is_in_view_at_1400_pixels(show, report):
    dtypes = ["float16", "bfloat16", "float32", "float64", "int8", "int32", "int64", "bool", "complex64"]
    op = "torch.nn.functional.scaled_dot_product_attention"
    wide = [Result(name, op, "passed", "", input_tensors=(InputTensor(name, (2,)),)) for name in dtypes]
    page = show(Report("replay", [*report.cases, *wide]))
    page.set_viewport_size({"width": 1400, "height": 900})
    assert page.evaluate("() => grid.parentNode.scrollWidth <= grid.parentNode.clientWidth")
