"""Synthetic cohorts and reader studies, and a server for them on loopback."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
from PIL import Image as Pillow

from lesionlab.core.images import Grid
from lesionlab.io.cohort import read_cohort
from lesionlab.io.write_images import write_image
from lesionlab.readers.roster import read_roster
from lesionlab.readers.settings import ReaderStudySettings
from lesionlab.study.reader_build import HeldOut, build_study

LESIONLAB = [sys.executable, "-m", "lesionlab"]
CLASSES = ("adenoma", "carcinoma", "warthin")


def write_scans(folder, cases=12, shape=(6, 24, 32), classes=CLASSES):
    """Two sequences with pixels that are not square. The first case has no T2, and every name is a secret."""
    rng = np.random.default_rng(0)
    grid = Grid.regular(shape, (4.0, 1.5, 1.0))
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    lesion = (z / 0.7) ** 2 + (y / 0.3) ** 2 + ((x - 0.3) / 0.3) ** 2 < 1
    folder.mkdir(parents=True, exist_ok=True)
    write_image(lesion, grid, folder / "secret-mask.nii.gz")
    rows = []
    for number in range(cases):
        row = {
            "id": f"secret{number:03}",
            "label": classes[number % len(classes)],
            "mask": "secret-mask.nii.gz",
        }
        for sequence in ("t1", "t2") if number else ("t1",):
            texture = rng.normal(200, 20 + 40 * (number % len(classes)), shape)
            values = 400 * (x**2 + y**2 < 0.9) + lesion * texture + rng.normal(50, 10, shape)
            row[f"image_{sequence}"] = f"secret{number:03}-{sequence}.nii.gz"
            write_image(values.astype(np.int16), grid, folder / row[f"image_{sequence}"])
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def write_photographs(folder, cases=12):
    """A brown blot on skin, with a name in each file's EXIF."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:60, :80]
    exif = Pillow.Exif()
    exif[0x010E] = "secret patient"
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(cases):
        blot = np.hypot(y - 30, (x - 40) / (1 + 0.5 * (number % 2))) < 12 + rng.uniform(0, 4)
        colours = np.where(blot[..., None], (120 - 50 * (number % 2), 70, 50), (225, 185, 165))
        picture = (colours + rng.normal(0, 4, colours.shape)).astype(np.uint8)
        name = f"secret{number:03}"
        Pillow.fromarray(picture).save(folder / f"{name}.jpg", exif=exif)
        Pillow.fromarray(blot).save(folder / f"{name}.png")
        rows.append((name, ("nevus", "melanoma")[number % 2], f"{name}.jpg", f"{name}.png"))
    pd.DataFrame(rows, columns=["id", "label", "image", "mask"]).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def held_out(table):
    """Made-up predictions for a cohort. Every fourth is wrong."""
    cohort = read_cohort(table)
    classes = tuple(sorted(set(cohort.table["label"])))
    rows = []
    for number, (name, label) in enumerate(zip(cohort.table["id"], cohort.table["label"], strict=True)):
        predicted = classes[(classes.index(label) + (number % 4 == 3)) % len(classes)]
        top = 0.6 + 0.39 * number / len(cohort.table)
        shares = {f"p_{c}": top if c == predicted else (1 - top) / (len(classes) - 1) for c in classes}
        known = {"id": name, "group": name, "label": label, "predicted": predicted}
        rows.append({**known, **shares, "prediction_set": "|".join(sorted({predicted, classes[0]}))})
    return HeldOut(cohort, pd.DataFrame(rows), classes, classes[0] if len(classes) == 2 else None)


def make_study(source, out, readers="Ana:senior,Ben:junior", trainees=None, **settings):
    people = [*read_roster(readers, "study"), *read_roster(trainees, "teaching")]
    return build_study(source, people, ReaderStudySettings.parse(settings), out)


@contextmanager
def served(study, port=0):
    """Run `readers serve`. Gives the process and the address that it printed."""
    command = [*LESIONLAB, "readers", "serve", str(study), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process, process.stdout.readline().split()[-1].partition("/organiser#")[0]
        finally:
            process.kill()


def answer_everything(folder):
    """Has every reader of a study give seeded random answers, with no server."""
    from lesionlab.readers.store import Answer, Store

    generator = np.random.default_rng(0)
    with Store.open(folder) as store:
        for reader in store.readers():
            while turn := store.turn(reader):
                answer = Answer(
                    str(generator.choice(store.manifest.classes)), int(generator.integers(1, 6)), "", 1.0
                )
                store.save(reader, turn.number, turn.stage, answer)
