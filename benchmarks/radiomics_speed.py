"""The radiomics engine against Pictologics, PyRadiomics and flash-radiomics, side by side.

python benchmarks/radiomics_speed.py [regions] [pyradiomics] [maps] [start] [scaling] [cohorts]
"""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, print_table, race
from radiomics_peers import ENVIRONMENT, WORKER, Worker, python_of

import lesionlab as ll
from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image

CT = {"image": DATA / "ibsi1/ct/image.nii.gz", "mask": DATA / "ibsi1/ct/mask.nii.gz", "work": "plain"}


def saved(folder: Path, name: str, image: np.ndarray, mask: np.ndarray, grid: Grid) -> dict:
    task = {"image": folder / f"{name}.nii", "mask": folder / f"{name}_mask.nii", "work": "plain"}
    write_image(image, grid, task["image"])
    write_image(mask.astype(np.uint8), grid, task["mask"])
    return task


def ellipsoid(shape: tuple[int, ...], voxels: float) -> np.ndarray:
    """Centred, and in the proportions of the image."""
    scale = (voxels / (np.pi / 6 * np.prod(shape))) ** (1 / 3)
    return sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, size) / scale for size in shape))) <= 1


def make_cases(folder: Path) -> dict[str, dict]:
    brain = ll.read_image(DATA / "pyradiomics/brain1_image.nrrd")
    tumour = ll.read_mask(DATA / "pyradiomics/brain1_label.nrrd", like=brain).data
    areas = tumour.sum(axis=(1, 2))
    one_slice = tumour & (np.arange(len(areas)) == areas.argmax())[:, None, None]
    ct = ll.read_image(CT["image"])
    large = ellipsoid(ct.grid.shape, 1e6)
    return {
        "One slice of brain1": saved(folder, "slice", brain.data, one_slice, brain.grid),
        "brain1": saved(folder, "brain1", brain.data, tumour, brain.grid),
        "IBSI CT": CT,
        "A million voxels": saved(folder, "million", ct.data, large, ct.grid),
        "IBSI CT at 1 mm": CT | {"work": "resampled"},
        "IBSI CT, 8 wavelet bands and 2 LoG": CT | {"work": "filtered"},
        "A thin shell": saved(folder, "shell", ct.data, large & ~ellipsoid(ct.grid.shape, 9e5), ct.grid),
    }


def best_times(workers: list[Worker], task: dict, rounds: int) -> list[float]:
    """Milliseconds. The tools take turns of three runs, so that load hits all alike and caches are warm."""
    times = [
        [min(worker.ask(task)["seconds"] for _ in range(3)) for worker in workers] for _ in range(rounds)
    ]
    return (1000 * np.min(times, axis=0)).tolist()


def regions(cases: dict[str, dict], folder: Path) -> None:
    rows = []
    with Worker("lesionlab") as ours, Worker("pictologics") as theirs:
        for name, task in cases.items():
            times = best_times([ours, theirs], task, 5)
            bare = (
                best_times([ours, theirs], task | {"work": "no shape"}, 3)
                if task["work"] == "plain"
                else None
            )
            counts = " / ".join(str(worker.ask(task)["features"]) for worker in (ours, theirs))
            rows.append([name, counts, *times, times[1] / times[0], bare[1] / bare[0] if bare else ""])
    rows.append(
        ["Geometric mean of the first six", "", "", "", statistics.geometric_mean(r[4] for r in rows[:6]), ""]
    )
    print_table(
        ["Case", "Features", "lesionlab, ms", "Pictologics, ms", "Ratio", "Ratio without shape"], rows
    )


def against(peer: str, tasks: dict[str, dict]) -> None:
    with Worker("lesionlab") as ours, Worker(peer) as theirs:
        times = {name: best_times([ours, theirs], task, 1) for name, task in tasks.items()}
    rows = [[name, ours, theirs, theirs / ours] for name, (ours, theirs) in times.items()]
    print_table(["Case", "lesionlab, ms", f"{peer}, ms", "Ratio"], rows)


def pyradiomics(cases: dict[str, dict], folder: Path) -> None:
    against("pyradiomics", {name: cases[name] for name in ("brain1", "IBSI CT")})


def maps(cases: dict[str, dict], folder: Path) -> None:
    features = {
        "GLCM contrast": ("glcm_contrast", ["Contrast"]),
        "GLCM joint entropy": ("glcm_joint_entropy", ["JointEntropy"]),
        "All of GLCM": ("glcm", []),
    }
    brain = cases["brain1"] | {"work": "maps"}
    against(
        "flash-radiomics",
        {f"Map of brain1: {name}": brain | {"feature": pair} for name, pair in features.items()},
    )


def first_answer(tool: str, task: dict, **environment: str) -> tuple[float, float]:
    """Seconds from starting a process to its first result, and its peak memory."""
    started = time.perf_counter()
    with Worker(tool, **environment) as worker:
        peak = worker.ask(task)["peak"]
        return time.perf_counter() - started, peak


def start(cases: dict[str, dict], folder: Path) -> None:
    tools = ("lesionlab", "pictologics")
    seconds = np.min(
        [[first_answer(tool, cases["brain1"])[0] for tool in tools] for _ in range(3)], axis=0
    ).tolist()
    peaks = [first_answer(tool, cases["A million voxels"])[1] for tool in tools]
    cold, _ = first_answer("lesionlab", cases["brain1"], NUMBA_CACHE_DIR=str(folder / "numba"))
    rows = [
        ["A new process to its first result, s", *seconds, seconds[1] / seconds[0]],
        ["Peak memory at a million voxels, MB", *peaks, peaks[1] / peaks[0]],
        ["The first result ever, with compiling, s", cold, "", ""],
    ]
    print_table(["", "lesionlab", "Pictologics", "Ratio"], rows)


def scaling(cases: dict[str, dict], folder: Path) -> None:
    """The CT's tumour, mirrored to fill ever larger images, so that the texture stays the same."""
    ct = ll.read_image(CT["image"])
    tile, rows = ct.data[20:36, 80:120, 80:120], []
    with Worker("lesionlab") as ours:
        for voxels in (10_000, 100_000, 1_000_000, 10_000_000):
            shape = (round((2.2 * voxels) ** (1 / 3)),) * 3
            image = np.pad(tile, [(0, shape[0])] * 3, "symmetric")[tuple(map(slice, shape))]
            task = saved(folder, f"{voxels}", image, ellipsoid(shape, voxels), Grid.regular(shape, (1, 1, 1)))
            (taken,) = best_times([ours], task, 2)
            rows.append([f"{voxels:,}", taken, taken / rows[-1][1] if rows else ""])
    print_table(["Voxels", "lesionlab, ms", "Times the row above"], rows)


def cohorts(cases: dict[str, dict], folder: Path) -> None:
    """Wall time from a table of files to a table of features, with two workers and nothing cached."""
    patients = sorted(path for path in (DATA / "glioma-mri").iterdir() if path.is_dir())
    glioma = [
        (case / f"{name}.nii.gz", case / "mask.nii.gz")
        for case in patients
        for name in ("t1", "t1ce", "flair")
    ]
    copies = [
        [shutil.copy(CT[kind], folder / f"{kind}{n}.nii.gz") for kind in ("image", "mask")]
        for n in range(100)
    ]
    rows = []
    for name, pairs in {"glioma-mri, 177 volumes": glioma, "100 copies of the IBSI CT": copies}.items():
        table = folder / "cohort.csv"
        pd.DataFrame(pairs, columns=["image", "mask"]).rename(index="case{}".format).to_csv(
            table, index_label="id"
        )

        def extract(tool: str, table: Path = table) -> None:
            out = Path(tempfile.mkdtemp(dir=folder))
            ours = [
                "-m",
                "lesionlab",
                "extract",
                table,
                "--preset",
                "native",
                "-j",
                "2",
                "-o",
                out / "all.csv",
            ]
            arguments = ours if tool == "lesionlab" else [WORKER, "pictologics-cohort", table, out]
            subprocess.run(
                [python_of(tool), "-P", *arguments], check=True, capture_output=True, env=ENVIRONMENT
            )

        tools = {tool: lambda tool=tool: extract(tool) for tool in ("lesionlab", "pictologics")}
        ours, theirs = race(tools, 3, time.perf_counter).values()
        rows.append([name, ours, theirs, theirs / ours])
    print_table(["Cohort", "lesionlab, s", "Pictologics, s", "Ratio"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (regions, pyradiomics, maps, start, scaling, cohorts)}
    with tempfile.TemporaryDirectory() as scratch:
        made = make_cases(Path(scratch))
        for chosen in sys.argv[1:] or parts:
            parts[chosen](made, Path(scratch))
