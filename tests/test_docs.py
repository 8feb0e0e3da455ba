"""Runs the commands and the Python in the manual, each page on synthetic files of the names it uses."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from support import dicom
from support.photos import write_photo_cohort
from support.reader_studies import answer_everything
from support.studies import read, save, scan_cohort

import lesionlab as ll
from lesionlab.cli.main import app
from lesionlab.io.write_images import write_image
from lesionlab.study.configure import configure

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# These wait for visitors or need a cluster, so here they are only parsed. Their own tests run them.
ONLY_PARSED = ("serve", "--scheduler")
# The long ones get the least work that still goes through every step.
BRIEFLY = "--epochs 1 --trials 1 --folds 3 --cnn-size 32 -j 1"
SHORTENED = {"train-segmenter": "--epochs 30", "melanoma": BRIEFLY, "out-arms": BRIEFLY}


def commands(page):
    text = PAGES[page].read_text(encoding="utf-8").replace("\\\n", " ")
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```", text) + re.findall(r"(?m)^    (\S.*)", text)
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks
        for line in re.findall(r"(?m)^lesionlab .*", block)
    ]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    ll.demo(folder / "demo", jobs=1)
    ll.run(folder / "demo/synthetic-data/cohort.csv", folder / "study", clinical="age", jobs=1)
    return folder


def photographs(folder):
    table = read(write_photo_cohort(folder, 24, drawn=range(24)).rename(folder / "drawn.csv"))
    table[["id", "label"]].to_excel(folder / "diagnoses.xlsx", index=False)
    shutil.copytree(folder / "photos", folder / "scans")
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for row in table.itertuples():
        Image.open(folder / row.image).save(folder / "images" / f"{row.id}.jpg", quality=95)
        shutil.copy(folder / row.mask, folder / "masks" / f"{row.id}_segmentation.png")
    table = table.assign(lesion_id=table["id"], dataset=["a", "a", "b", "b"] * 6)
    save(
        table.rename(columns={"id": "image_id", "label": "dx"}).drop(columns=["image", "mask"]),
        folder / "metadata.csv",
    )


def photographs_and_masks(folder):
    photographs(folder)
    shutil.copy(folder / "metadata.csv", folder / "metadata_masks.csv")
    table = read(folder / "drawn.csv")
    save(table.assign(age=range(40, 64), sex=["f", "f", "m"] * 8), folder / "cohort.csv")


def scans(folder):
    table = scan_cohort(folder)
    save(table, folder / "cohort.csv")
    save(
        table[["id", "label", "image", "mask"]].set_axis(["ID", "diagnosis", "Image", "Mask"], axis=1),
        folder / "batch.csv",
    )
    image, mask = ll.read_image(folder / "0.nii.gz"), ll.read_mask(folder / "0-mask.nii.gz")
    for suffix in (".nii.gz", ".nrrd"):
        write_image(image.data, image.grid, folder / f"t2{suffix}")
        write_image(mask.data, mask.grid, folder / f"tumour{suffix}")
    (folder / "Params.yaml").write_text(
        "imageType: {Original: {}}\nsetting: {binWidth: 10}\n", encoding="utf-8"
    )
    (folder / "exampleVoxel.yaml").write_text(
        "featureClass: {glcm: [Contrast]}\nvoxelSetting: {kernelRadius: 1}\n", encoding="utf-8"
    )


def series(folder):
    table = scan_cohort(folder, 10)
    for number, row in enumerate(table.itertuples()):
        image = ll.read_image(folder / row.image)
        for kind, name in enumerate((("AX T2 FSE", "t2_tse_tra")[number % 2], "ep2d_ADC_map")):
            slices = dicom.make_series(
                image.data + kind, image.grid.affine, SeriesDescription=name, SeriesNumber=kind + 1
            )
            dicom.save_series(folder / row.id, slices, prefix=f"S{kind}")
    save(table.assign(image=table["id"]), folder / "cohort.csv")


def reader_study(folder):
    ll.run(save(scan_cohort(folder), folder / "cohort.csv"), folder / "my-run", checks=False, jobs=1)
    generator = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(
        [list("ABC"), range(12), ["unaided", "aided"]], names=["reader", "case", "condition"]
    ).to_frame()
    save(
        rows.assign(truth=rows["case"] % 2, answer=generator.integers(2, size=len(rows))),
        folder / "reads.csv",
    )


def finished_reader_study(folder):
    reader_study(folder)
    ll.create_reader_study(folder / "my-run", folder / "my-study", readers="Ana,Ben")


FILES = {
    "cohort-table.md": photographs,
    "melanoma.md": photographs,
    "photographs.md": photographs,
    "models.md": photographs_and_masks,
    "engine.md": scans,
    "pyradiomics.md": scans,
    "files.md": series,
    "reader-study.md": reader_study,
    "reader-analysis.md": finished_reader_study,
}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) or blocks(page, "python")])
def test_what_a_page_shows_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page in FILES:
        FILES[page](tmp_path)
    else:
        shutil.copytree(request.getfixturevalue("demo"), tmp_path, dirs_exist_ok=True)
    program = typer.main.get_command(app)
    for words in commands(page):
        words += [word for key, more in SHORTENED.items() if key in words for word in more.split()]
        if any(word in words for word in ONLY_PARSED):
            command, rest = program, words
            while hasattr(command, "commands"):
                command, rest = command.commands[rest[0]], rest[1:]
            assert command.make_context(words[0], rest).params
            continue
        if words[:3] == ["readers", "analyse", "my-study"]:
            answer_everything(tmp_path / "my-study")
        assert not program.main(words, standalone_mode=False), words
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_settings_are_valid_and_its_links_lead_somewhere(page):
    for block in blocks(page, "toml"):
        assert configure({"settings": tomllib.loads(block)})
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []
