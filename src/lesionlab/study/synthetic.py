"""A synthetic cohort of scans, for the demo. No real patient stands behind any of it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image
from lesionlab.io.write_tables import write_table

_GRID = Grid.regular((14, 72, 72), (3.0, 1.0, 1.0))


def write_cohort(folder: Path, patients: int = 60, seed: int = 0) -> Path:
    """Write scans, masks and their table, and return the table's path.

    Malignant lesions tend to be rougher inside and out. The classes overlap, and every fourth patient has two
    scans, so that the report has errors and groups to show.
    """
    generator = np.random.default_rng(seed)
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for patient in range(patients):
        malignant = patient % 5 < 2
        aggression = float(np.clip(generator.normal(0.65 if malignant else 0.35, 0.16), 0, 1))
        facts = {
            "label": "malignant" if malignant else "benign",
            "patient": f"P{patient + 1:03d}",
            "site": str(generator.choice(["north", "south"])),
            "age": round(generator.normal(57, 11)),
        }
        for scan in range(1 + (patient % 4 == 0)):
            name = f"synthetic-{patient + 1:03d}{'ab'[scan]}"
            files = {"image": f"scans/{name}.nii.gz", "mask": f"scans/{name}-mask.nii.gz"}
            for file, data in zip(files.values(), _scan(aggression, generator), strict=True):
                write_image(data, _GRID, folder / file)
            rows.append({"id": name, **facts, **files})
    return write_table(pd.DataFrame(rows), folder / "cohort.csv")


def _scan(aggression: float, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    def texture(scale_mm: float) -> np.ndarray:
        noise = generator.normal(size=_GRID.shape)
        smooth = ndimage.gaussian_filter(noise, np.divide(scale_mm, _GRID.spacing))
        return smooth / smooth.std()

    axes = [(np.arange(n) - (n - 1) / 2) * step for n, step in zip(_GRID.shape, _GRID.spacing, strict=True)]
    world = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    body = np.hypot(world[..., 1] / 34, world[..., 2] / 31) < 1
    offset = world - generator.uniform(-1, 1, 3) * (3, 9, 9)
    radius = np.linalg.norm(offset / generator.uniform(8, 13, 3), axis=-1)
    lesion = radius + (0.02 + 0.16 * aggression) * texture(3.5) < 1
    pieces, _ = ndimage.label(lesion)
    lesion = ndimage.binary_fill_holes(pieces == np.bincount(pieces[lesion]).argmax())
    inside = generator.uniform(150, 230) + (10 + 60 * aggression) * texture(1.5)
    blend = ndimage.gaussian_filter(lesion.astype(float), (0, 0.8, 0.8))
    values = body * (400 + 25 * texture(3)) + blend * inside + generator.normal(0, 10, _GRID.shape)
    gain = generator.uniform(0.7, 1.4)
    return np.abs(values * gain).astype(np.int16), lesion.astype(np.uint8)
