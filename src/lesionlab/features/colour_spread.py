"""Which colours a lesion has, and how they are laid out in it."""

from __future__ import annotations

import cv2
import numpy as np

from lesionlab.features.colour_zones import Patch, correlation, halve, percentiles

CHANNELS = ("l", "a", "b")
_RANKS = (2, 10, 50, 90, 98)


def statistics(patch: Patch) -> dict[str, float]:
    """Percentiles in each zone, as they are and as differences from the skin's median."""
    values: dict[str, float] = {}
    skin = percentiles(patch.colours("skin"), (10, 50, 90))
    for channel, (low, median, high) in zip(CHANNELS, skin, strict=True):
        values |= {f"skin_{channel}_p50": median, f"skin_{channel}_range": high - low}
    for zone in ("core", "border"):
        found = percentiles(patch.colours(zone), _RANKS)
        for channel, row, skin_median in zip(CHANNELS, found, skin[:, 1], strict=True):
            for rank, value in zip(_RANKS, row, strict=True):
                values[f"{zone}_{channel}_p{rank}"] = value
                if rank in _RANKS[::2]:
                    values[f"{zone}_{channel}_p{rank}_from_skin"] = value - skin_median
            values[f"{zone}_{channel}_range"] = row[3] - row[1]
    lightness, red, yellow = patch.colours("lesion")
    chroma = np.hypot(red, yellow)
    polar = {"hue": np.arctan2(yellow, red), "chroma": chroma, "saturation": chroma / (lightness + 16)}
    for name, measure in polar.items():
        values |= zip((f"{name}_p{rank}" for rank in _RANKS), percentiles(measure, _RANKS), strict=True)
    return values


def variegation(patch: Patch) -> dict[str, float]:
    """How many colours there are, and how far they stray from one pigment at several densities."""
    colours = patch.colours("lesion").astype(float)
    centred = colours - colours.mean(axis=1, keepdims=True)
    covariance = centred @ centred.T / centred.shape[1]
    spreads = np.sqrt(np.linalg.eigvalsh(covariance).clip(0))[::-1]
    values = {f"variegation_axis{number}": spread for number, spread in enumerate(spreads, 1)}
    for first, second in ((0, 1), (0, 2), (1, 2)):
        name = f"variegation_{CHANNELS[first]}{CHANNELS[second]}_correlation"
        values[name] = correlation(colours[first], colours[second])
    cells = np.floor(centred / 4).astype(int).clip(-16, 15) + 16
    shares = np.bincount((cells[0] * 32 + cells[1]) * 32 + cells[2]) / cells.shape[1]
    shares = shares[shares > 0]
    values["variegation_entropy"] = -(shares * np.log2(shares)).sum()
    # Melanin alone moves a colour along one curve as it thickens. Veils, regression and vessels leave it.
    powers = np.vander(centred[0] / np.sqrt(covariance[0, 0] + 1e-6), 3)
    stray = centred[1:] - np.linalg.lstsq(powers.T @ powers, powers.T @ centred[1:].T)[0].T @ powers.T
    for channel, (low, high) in zip("ab", percentiles(stray, (2, 98)), strict=True):
        values |= {f"variegation_{channel}_stray_low": low, f"variegation_{channel}_stray_high": high}
    by_lightness = colours[:, np.argsort(colours[0])]
    tenth = max(colours.shape[1] // 10, 1)
    for name, part in (("darkest", by_lightness[:, :tenth]), ("lightest", by_lightness[:, -tenth:])):
        values |= {f"{name}_a": part[1].mean(), f"{name}_b": part[2].mean()}
    return values


def asymmetry(patch: Patch) -> dict[str, float]:
    """How far the colours differ from their mirror images about the lesion's two principal axes."""
    lab, cover = patch.half, patch.half_lesion.astype(np.float32)
    while cover.sum() > 4000 and min(cover.shape) > 8:
        lab, cover = halve(lab), halve(cover)
    lab = cv2.GaussianBlur(lab, (0, 0), max(np.sqrt(cover.sum()) / 30, 0.3))
    rows, columns = np.nonzero(cover >= min(0.5, cover.max()))
    colours = lab[rows, columns]
    centre = columns.mean() + 1j * rows.mean()
    offsets = columns + 1j * rows - centre
    axis = np.exp(1j * np.angle((offsets**2).sum()))
    values = {}
    mirrors = {"long": axis * offsets.conj(), "short": -axis * offsets.conj(), "turn": -offsets}
    for name, mirrored in mirrors.items():
        across = _nearest(lab, centre + mirrored)
        for channel, difference in zip(CHANNELS, np.abs(colours - across).mean(axis=0), strict=True):
            values[f"asymmetry_{name}_{channel}"] = difference
    centred = colours - colours.mean(axis=0)
    distances = np.abs(offsets) - np.abs(offsets).mean()
    spread = np.linalg.norm(centred, axis=0) + 1e-3
    lean = np.abs(offsets @ centred) / (np.linalg.norm(offsets) + 1e-3) / spread
    radial = distances @ centred / (np.linalg.norm(distances) + 1e-3) / spread
    for channel, one_sided, outward in zip(CHANNELS, lean, radial, strict=True):
        values |= {f"asymmetry_lean_{channel}": one_sided, f"radial_{channel}": outward}
    return values


def _nearest(lab: np.ndarray, points: np.ndarray) -> np.ndarray:
    rows = np.rint(points.imag).astype(int).clip(0, lab.shape[0] - 1)
    return lab[rows, np.rint(points.real).astype(int).clip(0, lab.shape[1] - 1)]
