"""How `extract` grows with cores and with the cohort, on seeded crops and flips of the HAM10000 photographs.

Usage: python benchmarks/scale.py [CASES]    (20,000 by default, which needs about 1 GB of disk)
"""

from __future__ import annotations

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import psutil
from common import DATA, print_table
from joblib import Parallel, delayed

SOURCES = sorted((DATA / "ham10000" / "images").iterdir())
HEIGHT, WIDTH = 410, 550


def write_case(number: int, source: Path, folder: Path) -> dict[str, object]:
    generator = np.random.default_rng(number)
    top, left = generator.integers(0, (450 - HEIGHT + 1, 600 - WIDTH + 1))
    flips = tuple(np.flatnonzero(generator.integers(2, size=2)))
    files = {"image": f"{number}.jpg", "mask": f"{number}.png"}
    mask = DATA / "ham10000" / "masks" / f"{source.stem}_segmentation.png"
    for path, name, mode in zip(
        (source, mask), files.values(), (cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE), strict=True
    ):
        pixels = cv2.imread(str(path), mode)[top : top + HEIGHT, left : left + WIDTH]
        cv2.imwrite(
            str(folder / name), np.flip(pixels, flips), [cv2.IMWRITE_JPEG_QUALITY, 80] * name.endswith("jpg")
        )
    return {"id": number, "group": source.stem, **files}


def extract(table: pd.DataFrame, folder: Path, jobs: int) -> list[object]:
    table.to_csv(folder / "cohort.csv", index=False)
    arguments = ["extract", folder / "cohort.csv", "-o", folder / "features.csv", "-j", str(jobs)]
    started, own, workers = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [sys.executable, "-m", "lesionlab", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            own = max(own, process.memory_info().rss)
            workers = max(workers, *(child.memory_info().rss for child in process.children()), 0)
        time.sleep(0.1)
    seconds = time.perf_counter() - started
    features = pd.read_csv(folder / "features.csv")
    return [len(features), jobs, seconds, own / 1e6, workers / 1e6, features.size * 8 / 1e6]


if __name__ == "__main__":
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
    with TemporaryDirectory() as name:
        folder = Path(name)
        tasks = (
            delayed(write_case)(number, SOURCES[number % len(SOURCES)], folder) for number in range(cases)
        )
        table = pd.DataFrame(Parallel(-1)(tasks))
        extract(table.head(20), folder, 1)  # compiles
        tenth = table.head(cases // 10)
        rows = [extract(tenth, folder, 1), extract(tenth, folder, 2), extract(table, folder, 2)]
    print_table(
        ["Photographs", "Cores", "Seconds", "Main process, MB", "A worker, MB", "The table, MB"], rows
    )
    print(
        f"Two cores are {rows[0][2] / rows[1][2]:.2f}x one. Ten times the cases take "
        f"{rows[2][2] / rows[1][2]:.1f}x as long."
    )
