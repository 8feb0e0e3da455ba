"""The body's outline in one slice, and how deep a region lies within it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lesionlab.imaging.normalise import body_level

_WORKING_SIZE = 128
# Halfway from air to water. CT has a fixed scale, and its padding can lie far below air.
_CT_BODY_LEVEL = -500


def depth_in_body(
    picture: np.ndarray, region: np.ndarray, spacing: Sequence[float], is_ct: bool
) -> list[float]:
    """The region's least and mean distance from the body's surface, and the mean as a share of the greatest.

    Cavities count as body. Where the picture's edge cuts the body, the edge stands for its surface.
    """
    from scipy import ndimage

    stride = math.ceil(max(picture.shape) / _WORKING_SIZE)
    coarse = picture[::stride, ::stride].astype(np.float32)
    known = np.isfinite(coarse)
    coarse[~known] = coarse[known].min(initial=0)
    body = coarse > (_CT_BODY_LEVEL if is_ct else body_level(np.sort(coarse, axis=None)))
    rows, columns = (indices // stride + 2 for indices in np.nonzero(region))
    body = np.pad(body, 2)
    body[rows, columns] = True
    # Closing first keeps a thin dark gap, such as bone in MRI, from letting the outside in.
    air, _ = ndimage.label(ndimage.maximum_filter(~ndimage.maximum_filter(body, 3), 3))
    depths = ndimage.distance_transform_edt(air != air[0, 0], np.multiply(spacing, stride))
    of_region = depths[rows, columns]
    return [float(of_region.min()), float(of_region.mean()), float(of_region.mean() / depths.max())]
