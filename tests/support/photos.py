"""Synthetic outlines and photographs, whose true borders are known."""

import cv2
import numpy as np
import pandas as pd
from PIL import Image as Pillow

from lesionlab.core.images import Grid, Image, Mask

SKIN, BROWN = (222, 172, 152), (120, 72, 48)


def blob(seed, roughness=0.06, count=720):
    """A closed polygon of about unit radius, as x + iy."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    waves = sum(
        random.normal(0, roughness * 2 / k) * np.cos(k * angles + random.uniform(0, 7)) for k in range(2, 8)
    )
    return np.exp(waves + 1j * angles)


def fill(points, shape):
    from skimage.draw import polygon2mask

    return polygon2mask(shape, np.column_stack([points.imag, points.real]))


def lesion_mask(seed=0, shape=(240, 320), radius=0.26, centre=(0.5, 0.5), roughness=0.06):
    middle = centre[0] * shape[1] - 0.5 + 1j * (centre[1] * shape[0] - 0.5)
    points = middle + radius * min(shape) * blob(seed, roughness, 180)
    corners = np.rint(16 * np.column_stack([points.real, points.imag])).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [corners], 1, shift=4).view(bool)


def paint(mask, colour=BROWN, skin=SKIN, seed=0):
    noise = np.random.default_rng(seed).normal(0, 3, (*mask.shape, 3))
    return (np.where(mask[..., None], colour, skin) + noise).clip(0, 255).astype(np.uint8)


def radii(shape):
    rows, columns = np.indices(shape)
    return np.hypot(rows - shape[0] / 2, columns - shape[1] / 2) / (shape[1] / 2)


def as_image(rgb):
    return Image(rgb[None], Grid.regular((1, *rgb.shape[:2])))


def as_mask(region):
    return Mask(region[None], Grid.regular((1, *region.shape)))


def by_name(measurement):
    return pd.Series(measurement.values, measurement.names)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Pillow.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).save(path)


def load(path):
    return np.array(Pillow.open(path))


def write_photo_cohort(folder, count, drawn=(), shape=(120, 160)):
    """Odd cases are `mel`, darker and rougher. Only those numbered in `drawn` have their mask named."""
    rows = []
    for number in range(count):
        mask = lesion_mask(number, shape, roughness=0.1 if number % 2 else 0.03)
        save(
            paint(mask, (80, 55, 50) if number % 2 else BROWN, seed=number), folder / f"photos/c{number}.png"
        )
        save(mask, folder / f"drawn/c{number}.png")
        named = f"drawn/c{number}.png" if number in drawn else ""
        rows.append((f"c{number}", "mel" if number % 2 else "nv", f"photos/c{number}.png", named))
    pd.DataFrame(rows, columns=["id", "label", "image", "mask"]).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"
