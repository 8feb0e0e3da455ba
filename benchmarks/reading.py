"""Reading a DICOM series, a NIfTI pair and a wide table, side by side with the usual libraries.

Run: .venv/bin/python benchmarks/reading.py
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import DATA, ONE_THREAD, print_table, race

os.environ.update(ONE_THREAD)

import nibabel
import numpy as np
import pandas as pd
import pydicom
import SimpleITK

from lesionlab.io.cohort import read_cohort
from lesionlab.io.dicom.header import forget_headers
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask

SLICES = 200
CT, CT_MASK = DATA / "ibsi1/ct/image.nii.gz", DATA / "ibsi1/ct/mask.nii.gz"


def write_series(template: Path, folder: Path) -> Path:
    """A synthetic series: one real slice, with its real header, repeated along its normal."""
    dataset = pydicom.dcmread(template)
    normal = np.cross(*np.reshape(dataset.ImageOrientationPatient, (2, 3)))
    origin = np.array(dataset.ImagePositionPatient)
    folder.mkdir()
    for index in range(SLICES):
        dataset.ImagePositionPatient = (
            (origin + index * float(dataset.SliceThickness) * normal).round(4).tolist()
        )
        dataset.InstanceNumber, dataset.SOPInstanceUID = index + 1, pydicom.uid.generate_uid()
        dataset.save_as(folder / f"{index * 77 % SLICES}.dcm")
    return folder


def series_row(name: str, folder: Path) -> list[object]:
    def ours() -> np.ndarray:
        forget_headers()
        return read_image(folder).data

    def theirs() -> SimpleITK.Image:
        return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))

    np.testing.assert_array_equal(ours(), SimpleITK.GetArrayFromImage(theirs()))
    return row(name, "SimpleITK", race({"ours": ours, "theirs": theirs}))


def pair_rows() -> list[list[object]]:
    times = race(
        {
            "ours": lambda: read_mask(CT_MASK, like=read_image(CT)),
            "SimpleITK": lambda: [SimpleITK.ReadImage(path) for path in (CT, CT_MASK)],
            "nibabel": lambda: [np.asarray(nibabel.load(path).dataobj) for path in (CT, CT_MASK)],
        },
        rounds=15,
    )
    name = "IBSI CT and mask, .nii.gz"
    return [
        row(name, peer, {"ours": times["ours"], "theirs": times[peer]}) for peer in ("SimpleITK", "nibabel")
    ]


def new_process_row() -> list[object]:
    def process(code: str) -> object:
        return subprocess.run([sys.executable, "-c", f"import sys; {code}", CT, CT_MASK], check=True)

    ours = "from lesionlab.io.masks import read_mask; from lesionlab.io.images import read_image; "
    ours += "read_mask(sys.argv[2], like=read_image(sys.argv[1]))"
    theirs = "import SimpleITK as s; [s.GetArrayViewFromImage(s.ReadImage(p)) for p in sys.argv[1:]]"
    times = race({"ours": lambda: process(ours), "theirs": lambda: process(theirs)}, clock=time.perf_counter)
    return row("The same in a new process, wall time", "SimpleITK", times)


def table_row(path: Path) -> list[object]:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 10_000))).add_prefix("f")
    frame.assign(label=["a", "b"] * 100).to_csv(path, index=False)
    times = race({"ours": lambda: read_cohort(path), "theirs": lambda: pd.read_csv(path)}, rounds=2)
    return row("Synthetic table, 200 x 10,000, with our checks", "pandas, with none", times)


def row(name: str, peer: str, times: dict[str, float]) -> list[object]:
    return [name, times["ours"] * 1000, peer, times["theirs"] * 1000, times["theirs"] / times["ours"]]


def main() -> None:
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    templates = {
        "CT, 512 x 512": "dicom/dcmqi_seg/ct-3slice/01.dcm",
        "MR, 256 x 256, long header": "dicom/ge_dwi/In/i22.MRDC.1",
    }
    with TemporaryDirectory() as temporary:
        rows = [
            series_row(f"{SLICES} slices of {name}", write_series(DATA / template, Path(temporary, name[:2])))
            for name, template in templates.items()
        ]
        rows += [*pair_rows(), new_process_row(), table_row(Path(temporary, "wide.csv"))]
    print_table(["Input", "lesionlab, ms", "Peer", "Peer, ms", "Times as fast"], rows)


if __name__ == "__main__":
    main()
