"""What a mask's values mean: one region, a region with soft edges, several labels, or no mask at all."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from lesionlab.core.errors import Finding, InputError
from lesionlab.imaging.boxes import embed, extent, grow, occupied_box
from lesionlab.io.segments import Segment

Found = tuple[tuple[Segment, ...], tuple[Finding, ...]]

# Up to this many values are labels whatever their layout. More must form patches, as an atlas does.
_FEW_LABELS = 16
_MOST_LABELS = 4096
_BLUR_WIDTHS = (0.4, 0.7, 1.0, 1.5, 2.2, 3.3, 5.0, 8.0, 12.0, 18.0)
_MEAN_MISFIT, _BAD_MISFITS = 0.07, 0.04


def find_segments(values: np.ndarray, *, is_lossy: bool = False) -> Found:
    """The segments in `[slice, row, column]` values, or in colours with a last axis of three."""
    if values.ndim == 4:
        return _colour_segments(values, is_lossy)
    if values.dtype == bool:
        return _one(values), ()
    top = values.max()
    if not np.isfinite(top):
        values = np.where(np.isfinite(values), values, 0)
        top = values.max()
    marked = values != 0
    count = np.count_nonzero(marked)
    if not count:
        return (), ()
    if count == np.count_nonzero(values == top) and top:
        return _one(marked, int(top) if top == int(top) else 1), ()
    levels = np.unique(values[marked])
    if len(levels) + (count < values.size) <= 2:
        return _one(values != _background(values)), ()
    is_whole = bool((levels == np.round(levels)).all())
    # NIfTI's scaling may store label 2 as 1.992.
    if (
        not is_whole
        and len(levels) <= _FEW_LABELS
        and top > 1.5
        and np.abs(levels - levels.round()).max() < 0.05
    ):
        return find_segments(values.round())
    could_be_soft = is_lossy or not is_whole or _could_be_shades(values, levels)
    if could_be_soft and (region := _cut_soft_edges(values, float(top))) is not None:
        problem = "The mask has soft edges, from smoothing or JPEG, and was cut at half of its top value."
        return _one(region), (Finding("note", "soft-mask", problem),)
    if is_lossy or not (len(levels) <= _FEW_LABELS or (is_whole and _forms_patches(values, marked, levels))):
        raise _looks_like_image(f"{len(levels):,} different values")
    if not is_whole:
        return tuple(Segment(n, f"value {v:g}", _equal(values, v)) for n, v in enumerate(levels, 1)), ()
    return tuple(Segment(int(level), "", _equal(values, level)) for level in levels), ()


def _one(region: np.ndarray, number: int = 1) -> tuple[Segment, ...]:
    return (Segment(number, "", lambda: region),)


def _equal(values: np.ndarray, level: float) -> Callable[[], np.ndarray]:
    return partial(np.equal, values, level)


def _looks_like_image(holds: str) -> InputError:
    return InputError(
        f"The mask looks like an image: it holds {holds}.",
        "Check that the image and the mask are not swapped. Save a mask as 0 outside and 1 or 255 inside.",
        kind="image-as-mask",
    )


def frame_values(values: np.ndarray) -> np.ndarray:
    """The values along the four sides of every slice."""
    return np.concatenate([values[:, [0, -1], :].ravel(), values[:, :, [0, -1]].ravel()])


def _background(values: np.ndarray) -> float:
    levels, counts = np.unique(frame_values(values), return_counts=True)
    return levels[counts.argmax()]


def _forms_patches(values: np.ndarray, marked: np.ndarray, levels: np.ndarray) -> bool:
    alike = np.count_nonzero((values[..., 1:] == values[..., :-1]) & marked[..., 1:])
    return bool(levels[0] > 0 and len(levels) <= _MOST_LABELS and alike > 0.7 * np.count_nonzero(marked))


def _could_be_shades(values: np.ndarray, levels: np.ndarray) -> bool:
    """Whether whole numbers may be the greys of an edge. A few greys that fill patches are labels."""
    if len(levels) <= 3 or levels[-1] <= 2 * _FEW_LABELS:
        return False
    drawn = values[occupied_box(values != 0)]
    return len(levels) > _FEW_LABELS or not any(_core(drawn == level).any() for level in levels[:-1])


def _core(region: np.ndarray, depth: int = 1, *, beyond: bool = False) -> np.ndarray:
    """The voxels whose neighbours, in `depth` slices, are all in the region too."""
    from scipy import ndimage

    return ndimage.binary_erosion(region, np.ones((depth, 3, 3)), border_value=beyond)


def _cut_soft_edges(values: np.ndarray, top: float) -> np.ndarray | None:
    """The region above half height, if only its edge is soft. No image or label map is like that."""
    is_dark = np.count_nonzero(np.abs(values) < 0.04 * top) >= 0.5 * np.count_nonzero(values < 0.5 * top)
    if top <= 0 or values.min() < -0.5 * top or not is_dark:
        return None
    box = grow(occupied_box(values > 0.1 * top), (2, 2, 2), values.shape)
    # Sharp filters overshoot, so the plateau may lie below the top.
    plateau = float(np.percentile(values[box][values[box] > top / 2], 90))
    surroundings = values[~embed(np.ones(extent(box), bool), box, values.shape)]
    if plateau < 0.7 * top or not _is_blank(surroundings, top):
        return None
    is_fraction = 0.95 < top < 1.5
    plateau = min(plateau, 1.0) if is_fraction else plateau
    share = np.clip(values[box] / np.float32(plateau), 0, 1)
    # Fractions of one, resampled between thick slices, lie in broad bands that would pass for labels.
    is_soft = (is_fraction and len(share) > 1 and _is_rough_at_edge_only(share, 3)) or (
        not _has_step(share) and (_is_rough_at_edge_only(share, 1) or _is_blurred(share))
    )
    return values > plateau / 2 if is_soft else None


def _is_rough_at_edge_only(share: np.ndarray, depth: int) -> bool:
    """Resampling a mask leaves greys of every height, but only within a pixel of its outline."""
    region = share > 0.5
    inside, outside = share[_core(region, depth)], share[_core(~region, depth, beyond=True)]
    strays = np.count_nonzero(inside < 0.75) + np.count_nonzero(outside > 0.3)
    # A lesion that was cut out of its image falls to nothing at once, and is not level.
    fades = np.count_nonzero(share[~region] > 0.02) >= 0.2 * np.count_nonzero(region & ~_core(region, depth))
    is_full = np.count_nonzero(share > 0.9) >= 0.2 * np.count_nonzero(share > 0.15)
    is_level = is_full and (not inside.size or inside.mean() > 0.93)
    return bool(fades and is_level and strays <= 0.05 * np.count_nonzero(region))


def _is_blurred(share: np.ndarray) -> bool:
    """Whether blurring the region above half height gives the values back."""
    from scipy import ndimage

    region = (share > 0.5).astype(np.float32)
    for depth, width in itertools.product((0, 0.5, 1) if len(share) > 1 else (0,), _BLUR_WIDTHS):
        blurred = ndimage.gaussian_filter(region, (depth * width, width, width))
        # A wide blur lowers a small region's top, as it did that of the values.
        blurred /= blurred.max()
        errors = np.abs(blurred - share)[(share > 0.15) | (blurred > 0.15)]
        if errors.mean() < _MEAN_MISFIT and (errors > 0.3).mean() < _BAD_MISFITS:
            return True
    return False


def _has_step(share: np.ndarray) -> bool:
    """Whether a second label lies on the way up: a band at one height that is wider than an edge."""
    on_slope = (share > 0.15) & (share < 0.85)
    if not on_slope.any():
        return False
    step = np.abs(share - np.median(share[on_slope])) < 0.07
    return _core(step).sum() > 0.15 * on_slope.sum()


def _is_blank(surroundings: np.ndarray, top: float) -> bool:
    """Round a hot spot in a PET there is still a faint body. Round a mask there is nothing."""
    sample = surroundings[:: len(surroundings) // 100_000 + 1].astype(np.float32)
    return not sample.size or np.abs(sample - np.median(sample)).mean() < 0.002 * top


def _colour_segments(colours: np.ndarray, is_lossy: bool) -> Found:
    codes = colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], dtype=np.int32)
    levels = np.unique(codes)
    background = 0 if levels[0] == 0 else int(_background(codes))
    paints = levels[levels != background]
    if len(paints) == 1:
        return _one(codes != background), ()
    contrast = np.abs(colours.astype(np.int16) - [background >> 16, background >> 8 & 255, background & 255])
    strength = contrast.max(axis=-1)
    strong = strength > 0.75 * strength.max()
    hues = contrast[strength > 0.4 * strength.max()] / strength[strength > 0.4 * strength.max()][:, None]
    is_one_paint = strong.any() and (np.abs(hues - np.median(hues, axis=0)).max(axis=1) > 0.45).mean() < 0.02
    if is_one_paint and (is_lossy or len(paints) > _FEW_LABELS):
        return find_segments(strength, is_lossy=True)
    if is_lossy or len(paints) > _FEW_LABELS:
        raise _looks_like_image(f"{len(levels):,} different colours")
    # Colours are chosen by name alone: a number would mean another colour in a case that lacks one.
    return tuple(Segment(int(code), f"#{code:06x}", _equal(codes, code)) for code in paints), ()
