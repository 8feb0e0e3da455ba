"""Synthetic changes to a real photograph and its mask, which stand in for other clinics' habits."""

import cv2
import numpy as np


def _radii(mask):
    """The distance from the centre, where 1 is half the width."""
    rows, columns = np.indices(mask.shape)
    return np.hypot(rows - mask.shape[0] / 2, columns - mask.shape[1] / 2) / (mask.shape[1] / 2)


def _resized(rgb, mask, size):
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), cv2.resize(mask * np.uint8(255), size) > 127


def _lens(rgb, mask, radius):
    radii = _radii(mask)
    lit = ((radius - radii) / 0.08 + 0.5).clip(0, 1)[..., None]
    return (rgb * lit + 15 * (1 - lit)).astype(np.uint8), mask & (radii < radius)


def _close_up(rgb, mask):
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = np.s_[
        max(top - height // 8, 0) : top + height * 9 // 8, max(left - width // 8, 0) : left + width * 9 // 8
    ]
    return _lens(*_resized(rgb[box], mask[box], (765, 572)), 1.03)


def _ink(rgb, mask):
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    marked = rgb.copy()
    for across, down in ((-1, 0), (1, 0), (0, -1), (0, 1)):
        centre = left + width // 2 + across * (width // 2 + 35), top + height // 2 + down * (height // 2 + 35)
        cv2.circle(marked, centre, 28, (70, 40, 140), -1)
    return cv2.addWeighted(marked, 0.85, rgb, 0.15, 0), mask


def _ruler(rgb, mask):
    covered = rgb.copy()
    covered[-60:] = 238
    for column in range(10, rgb.shape[1], 20):
        covered[-60:-25, column : column + 3] = 10
    return covered, mask & (np.arange(len(mask)) < len(mask) - 60)[:, None]


def _hair(rgb, mask):
    random, hairy = np.random.default_rng(0), rgb.copy()
    for x, y, long, short, angle in random.integers([0, 0, 150, 150, 0], 600, (25, 5)).tolist():
        cv2.ellipse(hairy, (x, y), (long, short), angle, 0, 140, (35, 25, 20), 2 + angle % 3, cv2.LINE_AA)
    return hairy, mask


def _halved(rgb, mask):
    left = min(int(np.nonzero(mask)[1].mean()), 380)
    return rgb[:, left:].copy(), mask[:, left:].copy()


ALTERATIONS = {
    "None": lambda rgb, mask: (rgb, mask),
    "128 x 96 pixels": lambda rgb, mask: _resized(rgb, mask, (128, 96)),
    "1,280 x 720 pixels": lambda rgb, mask: _resized(rgb, mask, (1280, 720)),
    "Vignette": lambda rgb, mask: ((rgb * (1 - 0.4 * _radii(mask) ** 2)[..., None]).astype(np.uint8), mask),
    "Black circular frame": lambda rgb, mask: _lens(rgb, mask, 0.72),
    "Close-up with dark corners": _close_up,
    "Dark skin": lambda rgb, mask: ((rgb * [0.5, 0.42, 0.36]).astype(np.uint8), mask),
    "Ink dots": _ink,
    "Ruler": _ruler,
    "25 dark hairs": _hair,
    "Cut in half by the frame": _halved,
}
