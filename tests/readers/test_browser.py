"""Whole studies in Chromium, from a real run to the report."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from support.reader_studies import LESIONLAB, make_study, served, write_photographs, write_scans

from lesionlab.study.reader_analysis import analyse_reads, export_reads
from lesionlab.study.reader_create import create_reader_study
from lesionlab.study.reader_serve import reader_links
from lesionlab.study.run import run

LAPTOP = {"viewport": {"width": 1366, "height": 700}}
TABLET = {"viewport": {"width": 820, "height": 1100}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)>"

# The extent of the lit and of the marker's pixels on a pane's canvas, each as [left, top, right, bottom].
EXTENTS = """canvas => {
  const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const extent = (test) => {
    const box = [1e9, 1e9, -1, -1];
    for (let i = 0; i < data.length; i += 4) if (test(...data.subarray(i, i + 4))) {
      const [x, y] = [(i / 4) % width, Math.floor(i / 4 / width)];
      box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
    }
    return box;
  };
  return [extent((r, g, b, alpha) => alpha), extent((r, g, b) => r > 200 && b < 110 && g > 160)];
}"""


@pytest.fixture(scope="module")
def browser():
    if shutil.which("chromium") is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        options = ["--disable-gpu", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)


@pytest.fixture
def open_page(browser):
    """Opens a link in a new profile. No page may raise an error or ask another host for anything."""
    contexts, faults = [], []

    def open_link(link, device=LAPTOP):
        contexts.append(context := browser.new_context(**device))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or faults.append(sent)
        )
        page = context.new_page()
        page.goto(link)
        return page

    yield open_link
    for context in contexts:
        context.close()
    assert not faults


def command(*arguments):
    return subprocess.run(
        [*LESIONLAB, *map(str, arguments)], check=True, capture_output=True, encoding="utf-8"
    )


def links_of(study, address):
    return [link.link for link in reader_links(study, url=address)]


def save_with_keys(page, label, keys=""):
    """`label` is what the button says before the keys are pressed."""
    expect(page.locator("#submit-label")).to_have_text(re.compile(label))
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#submit")).to_be_enabled()
    page.keyboard.press("Enter")


def test_a_whole_study_on_scans(tmp_path, open_page):
    run(
        write_scans(tmp_path / "scans", cases=18),
        out=tmp_path / "run",
        preset="native",
        models="logistic",
        folds=2,
    )
    study = tmp_path / "study"
    who = ("--readers", f"Ana:senior,{MARKUP}:junior")
    command("readers", "create", tmp_path / "run", "-o", study, *who, "--cases", 6, "--show-probabilities")
    predicted = pd.read_csv(tmp_path / "run/predictions.csv").groupby("id")["predicted"].first()
    for folder in ("scans", "run"):
        shutil.rmtree(tmp_path / folder)

    with served(study) as (_, address):
        organiser, *readers = links_of(study, address)
        follower, doubter = pages = [open_page(link) for link in readers]
        for page in pages:
            page.get_by_role("button", name="Begin").click()
        for step in range(1, 7):
            for page in pages:
                expect(page.locator("#place")).to_have_text(f"Case {step} of 6")
                expect(page.locator(".pane .top-left b")).to_have_text(["T1", "T2"])
                expect(page.locator("#model")).to_have_count(0)
                save_with_keys(page, "Save", "1s")
            advice = follower.locator("#model .verdict").text_content()
            expect(follower.locator("#model progress")).to_have_count(3)
            follower.locator("#diagnoses").get_by_text(advice).click()
            save_with_keys(follower, "Keep" if advice == "adenoma" else "Change", "g")
            if step == 3:
                expect(doubter.locator("#model")).to_be_visible()
                doubter.reload()
                doubter.get_by_role("button", name="Continue").click()
            save_with_keys(doubter, "Keep")
        for page in pages:
            expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        expect(doubter.locator("#reader")).to_have_text(MARKUP)

        overview = open_page(organiser)
        expect(overview.locator("#study .status")).to_have_text(["Finished"] * 2)
        overview.on("dialog", lambda dialog: dialog.accept())
        overview.get_by_role("row").filter(has_text=MARKUP).get_by_role("button", name="Revoke").click()
        expect(overview.get_by_text("Link revoked")).to_be_visible()
        doubter.reload()
        expect(doubter.get_by_text("This link does not work")).to_be_visible()

    command("readers", "export", study, "-o", tmp_path / "reads.csv")
    said = command("readers", "analyse", tmp_path / "reads.csv", "-o", tmp_path / "report").stdout
    reads = pd.read_csv(tmp_path / "reads.csv")
    followed = reads.query("reader == 'Ana' and condition == 'aided'")
    assert followed["answer"].tolist() == predicted[followed["case"]].tolist()
    assert len(reads) == 24 and (reads["seconds"] > 0).all() and (followed["confidence"] == 5).all()
    accuracy = pd.read_csv(tmp_path / "report/readers.csv")["accuracy"]
    assert accuracy.tolist() == pytest.approx(
        [1 / 3, (followed["answer"] == followed["truth"]).mean(), 1 / 3, 1 / 3]
    )
    assert said.splitlines()[0] == analyse_reads(study).verdict
    report = open_page((tmp_path / "report/report.html").as_uri())
    expect(report.get_by_role("cell", name=MARKUP).first).to_be_visible()
    expect(report.get_by_alt_text("beside the model’s ROC curve")).to_be_visible()


def test_a_whole_crossover_on_photographs_by_touch(tmp_path, open_page):
    run(
        write_photographs(tmp_path / "photographs"),
        out=tmp_path / "run",
        features="colour",
        models="logistic",
        folds=2,
    )
    study = tmp_path / "study"
    create_reader_study(
        tmp_path / "run", study, readers=2, trainees="Tom", cases=4, design="crossover", washout_days=0
    )

    def tap_through(page, answer):
        page.locator("#diagnoses").get_by_text(answer).tap()
        page.get_by_role("radio", name="Certain").tap()
        with page.expect_response("**/answers") as response:
            page.locator("#submit").tap()
        return response.value.json()

    with served(study) as (_, address):
        *readers, trainee = (open_page(link, TABLET) for link in links_of(study, address)[1:])
        for page in readers:
            page.get_by_role("button", name="Begin").tap()
            for step in range(1, 9):
                expect(page.locator("#place")).to_have_text(
                    f"Case {step} of 8 · session {1 + (step > 4)} of 2"
                )
                if tap_through(page, "nevus")["kind"] == "final":
                    expect(page.locator("#model progress")).to_have_count(0)
                    tap_through(page, page.locator("#model .verdict").text_content())
            expect(page.get_by_role("heading", name="Thank you")).to_be_visible()

        trainee.get_by_role("button", name="Begin").tap()
        tap_through(trainee, "nevus")
        expect(trainee.locator("#model")).to_be_visible()
        red, _, blue, _ = trainee.locator("canvas").evaluate(
            "c => [...c.getContext('2d').getImageData(c.width / 5, c.height / 2, 1, 1).data]"
        )
        assert (red, blue) == pytest.approx((225, 165), abs=15)
        expect(trainee.locator("#feedback")).to_have_count(0)
        expect(trainee.locator("#feedback .verdict")).to_have_text(tap_through(trainee, "nevus")["truth"])
        trainee.get_by_role("button", name="Next case").tap()
        expect(trainee.locator("#place")).to_contain_text("Case 2")

    found = analyse_reads(study, tmp_path / "report")
    results = json.loads((tmp_path / "report/results.json").read_text(encoding="utf-8"))
    assert (results["readers"], results["design"], results["positive"]) == (2, "fully crossed", "melanoma")
    assert found.readers.query("condition == 'unaided'")["sensitivity"].tolist() == [0, 0]
    assert (
        found.readers.query("condition == 'aided'")["accuracy"].tolist() == [results["model"]["accuracy"]] * 2
    )


def test_the_viewer_and_a_lost_connection(scans, tmp_path, open_page):
    with_both_sequences = replace(scans, predictions=scans.predictions[1:])
    study = make_study(with_both_sequences, tmp_path / "study", "Ana", cases=6).folder
    with served(study) as (_, address):
        page = open_page(links_of(study, address)[1])
        page.get_by_role("button", name="Begin").click()
        canvas, slices = page.locator("canvas").first, page.locator(".pane .top-right")
        display = page.locator(".pane .bottom-left")
        expect(slices).to_have_text(["Slice 3 / 6"] * 2)
        expect(page.locator(".pane").first.locator(".edge")).to_have_text(list("RLAP"))

        # The image is 32 mm wide and 36 mm high, and its lesion is centred 65% of the way across.
        (left, top, right, bottom), marker = canvas.evaluate(EXTENTS)
        assert (right - left) / (bottom - top) == pytest.approx(32 / 36, abs=0.01)
        assert ((marker[0] + marker[2]) / 2 - left) / (right - left) == pytest.approx(0.645, abs=0.02)

        canvas.hover()
        page.mouse.wheel(0, -100)
        expect(slices).to_have_text(["Slice 4 / 6"] * 2)
        page.keyboard.press("PageDown")
        expect(slices).to_have_text(["Slice 1 / 6"] * 2)
        before = display.all_text_contents()
        page.mouse.down()
        page.mouse.move(400, 300)
        page.mouse.up()
        expect(display.first).not_to_have_text(before[0])
        expect(display.last).to_have_text(before[1])
        page.keyboard.press("+")
        expect(display).to_contain_text(["Zoom 1.3×"] * 2)
        page.keyboard.press("r")
        expect(display).to_have_text(before)
        expect(slices).to_have_text(["Slice 3 / 6"] * 2)
        page.keyboard.press("p")
        page.mouse.down()
        page.mouse.move(370, 300)
        page.mouse.up()
        page.evaluate("new Promise(requestAnimationFrame)")
        assert canvas.evaluate(EXTENTS)[1][0] == pytest.approx(marker[0] - 30, abs=1)

    page.get_by_label("Comment").fill("1 is typed here, and is no shortcut")
    page.keyboard.press("Escape")
    save_with_keys(page, "Save", "3d")
    expect(page.get_by_role("alert")).to_contain_text("Your answer is not saved yet")
    expect(page.locator("#model")).to_have_count(0)
    context = page.context
    page.close()

    with served(study, urlsplit(address).port):
        page = context.new_page()
        page.goto(links_of(study, address)[1])
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("#model")).to_contain_text("warthin (fairly sure)")
        context.set_offline(True)
        save_with_keys(page, "Keep", "2")
        expect(page.locator("#status")).to_have_text("Not saved yet")
        context.set_offline(False)
        expect(page.locator("#place")).to_have_text("Case 2 of 6")
        expect(page.get_by_role("alert")).to_be_hidden()
    assert export_reads(study)[["answer", "comment"]].to_numpy().tolist() == [
        ["warthin", "1 is typed here, and is no shortcut"],
        ["carcinoma", ""],
    ]


def test_a_fixed_display_only_scrolls(scans, tmp_path, open_page):
    display = {"fixed": True, "zoom": 2, "windows": {"": (300, 600)}}
    shown = {"display": display, "show_sets": True, "class_names": {"adenoma": "Pleomorphic adenoma"}}
    study = make_study(scans, tmp_path / "study", "Ana", cases=6, **shown).folder
    with served(study) as (_, address):
        page = open_page(links_of(study, address)[1])
        page.get_by_role("button", name="Begin").click()
        expect(page.locator(".pane .top-right").first).to_have_text("Slice 3 / 6")
        page.locator("canvas").first.hover()
        for key in "w+":
            page.keyboard.press(key)
        page.mouse.down(button="right")
        page.mouse.move(300, 100)
        page.mouse.up(button="right")
        expect(page.locator(".pane .top-right").first).to_have_text("Slice 6 / 6")
        expect(page.locator(".pane .bottom-left").first).to_have_text("Zoom 2.0× W 600 L 300")
        expect(page.get_by_role("button", name="Window")).to_be_hidden()
        expect(page.locator(".pane").last).to_contain_text("Not available for this case")
        page.get_by_role("button", name="Marker").click()
        page.keyboard.press("?")
        expect(page.get_by_role("dialog")).to_be_visible()
        page.keyboard.press("Escape")
        save_with_keys(page, "Save", "1a")
        expect(page.locator("#model")).to_contain_text("plausible: Pleomorphic adenoma")


def test_the_models_whole_card_leaves_the_confidence_in_sight_on_a_small_laptop(scans, tmp_path, open_page):
    study = make_study(scans, tmp_path / "study", show_probabilities=True, show_sets=True).folder
    with served(study) as (_, address):
        page = open_page(links_of(study, address)[1], {"viewport": {"width": 1280, "height": 640}})
        page.get_by_role("button", name="Begin").click()
        save_with_keys(page, "Save", "1s")
        expect(page.locator("#model")).to_contain_text(re.compile("cannot rule out|only one diagnosis"))
        expect(page.locator("#levels")).to_be_in_viewport(ratio=0.99)
