"""Outlines against `find_contours` with pyefd (`pip install pyefd`), and alignment against a plain loop."""

import os

from common import DATA, ONE_THREAD, print_table, race

os.environ.update(ONE_THREAD)

import cv2
import numpy as np
import pyefd
from skimage.measure import find_contours

import lesionlab as ll
from lesionlab.curves import fourier
from lesionlab.curves.alignment import GRID_STEPS, align
from lesionlab.curves.contour import trace

LOOPED = 300


def our_coefficients(mask):
    return fourier.fit(trace(mask).points, staircase=fourier.STAIRCASE)


def peer_coefficients(mask):
    contour = max(find_contours(np.pad(mask, 1), 0.5, fully_connected="high"), key=len)
    return pyefd.elliptic_fourier_descriptors(contour, order=fourier.HARMONICS)


def as_matrices(curves):
    """The paper's [function, coordinate] matrices."""
    return fourier.to_real(curves).reshape(*curves.shape[:-1], 2, -1).swapaxes(-1, -2)


def plain_loop(matrices, template):
    """Appendix A: the best rotation at each start point. The shifted templates are worked out only once."""
    starts = np.arange(GRID_STEPS)[:, None] / GRID_STEPS
    shifted = as_matrices(template * np.exp(-2j * np.pi * starts * fourier.orders(template)))
    distances = []
    for matrix in matrices:
        best = np.inf
        for candidate in shifted:
            cross = candidate.T @ matrix
            angle = np.arctan2(cross[0, 1] - cross[1, 0], cross[0, 0] + cross[1, 1])
            cosine, sine = np.cos(angle), np.sin(angle)
            best = min(best, np.sum((matrix - candidate @ np.array([[cosine, sine], [-sine, cosine]])) ** 2))
        distances.append(best)
    return np.array(distances)


def read_masks(paths):
    return (ll.read_mask(path).data[0] for path in paths)


def coefficients(paths):
    masks = list(read_masks(paths))
    seconds = race(
        {
            "lesionlab": lambda: [our_coefficients(mask) for mask in masks],
            "find_contours and pyefd": lambda: [peer_coefficients(mask) for mask in masks],
        }
    )
    rows = [[name, 1000 * each / len(masks), each / seconds["lesionlab"]] for name, each in seconds.items()]
    print_table(["Mask to 101 functions", "CPU ms a mask", "Times ours"], rows)


def alignment(paths):
    curves, _ = fourier.normalise(np.array([our_coefficients(mask) for mask in read_masks(paths)]))
    template, matrices = curves[0], as_matrices(curves[:LOOPED])
    np.testing.assert_allclose(
        align(curves[:LOOPED], template, exact=False).distances, plain_loop(matrices, template), atol=1e-9
    )
    seconds = race(
        {
            "The paper's grid": lambda: align(curves, template, exact=False),
            "Exact": lambda: align(curves, template),
            "loop": lambda: plain_loop(matrices, template),
        }
    )
    loop = seconds.pop("loop") * len(curves) / LOOPED
    rows = [
        [name, each, loop / each]
        for name, each in {**seconds, f"A plain loop, scaled up from {LOOPED}": loop}.items()
    ]
    print_table([f"Aligning {len(curves):,} outlines", "CPU s", "Times as fast as the loop"], rows)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    all_paths = sorted((DATA / "ham10000" / "masks").glob("*.png"))
    coefficients(all_paths[::40])
    alignment(all_paths)
