"""Small synthetic studies, and the command line as a user meets it."""

import subprocess
import sys

import numpy as np
import pandas as pd

from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image


def command(*arguments, cwd=None):
    line = [sys.executable, "-m", "lesionlab", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", cwd=cwd, check=False)


def feature_table(n=60, features=8, signal=1.5, copies=1, seed=0, classes=("benign", "malignant")):
    """Each patient has `copies` rows that are nearly the same. Only `f0` and `f1` bear on the label."""
    generator = np.random.default_rng(seed)
    y = generator.permutation(n) % len(classes)
    values = generator.normal(size=(n, features))
    values[:, :2] += signal * np.unique(classes, return_inverse=True)[1][y, None]
    rows = np.repeat(np.arange(n), copies)
    values = values[rows] + generator.normal(0, 0.05, (len(rows), features))
    roles = {"id": [f"c{row:04d}" for row in range(len(rows))], "label": np.array(classes)[y[rows]]}
    if copies > 1:
        roles["Patient ID"] = [f"p{row}" for row in rows]
    return pd.concat([pd.DataFrame(roles), pd.DataFrame(values).add_prefix("f")], axis=1)


def scan_cohort(folder, n=18, start=0):
    """Scans of a ball that is noisier when malignant. Returns the table, not yet written."""
    folder.mkdir(parents=True, exist_ok=True)
    grid = Grid.regular((10, 28, 28), (2.0, 1.0, 1.0))
    z, y, x = np.indices(grid.shape)
    rows = []
    for number in range(start, start + n):
        generator = np.random.default_rng(number)
        ball = (2 * z - 9) ** 2 + (y - 14) ** 2 + (x - 13) ** 2 < generator.uniform(25, 50)
        values = 300 + generator.normal(0, 10, grid.shape)
        values += ball * generator.normal(150, generator.uniform(10, 30) + 15 * (number % 2), grid.shape)
        write_image(values.astype(np.int16), grid, folder / f"{number}.nii.gz")
        write_image(ball, grid, folder / f"{number}-mask.nii.gz")
        rows.append(
            {
                "id": f"{number:03d}",
                "label": ("benign", "malignant")[number % 2],
                "age": round(generator.normal(55, 9)),
                "sex": "fm"[number // 2 % 2],
                "image": f"{number}.nii.gz",
                "mask": f"{number}-mask.nii.gz",
            }
        )
    return pd.DataFrame(rows)


def save(table, path):
    table.to_csv(path, index=False)
    return path


def read(path):
    return pd.read_csv(path, dtype={"id": str, "case": str})
