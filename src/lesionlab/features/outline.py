"""A lesion's outline as features: Fourier coefficients for the aligner, and descriptors that need none."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from pydantic import Field

from lesionlab.core.errors import Finding, empty_mask
from lesionlab.core.images import Grid, Mask, Measurement
from lesionlab.core.options import Options
from lesionlab.curves import fourier
from lesionlab.curves.contour import Contour, trace
from lesionlab.curves.descriptors import describe
from lesionlab.imaging.view import best_slice


class OutlineSettings(Options):
    """50 harmonics and the constant make 101 functions. The paper has no `descriptors`."""

    harmonics: int = Field(default=fourier.HARMONICS, ge=2, le=200)
    descriptors: bool = True


def measure_outline(mask: Mask, settings: OutlineSettings | None = None) -> Measurement:
    """Measure the largest piece of a flat mask, or of a volume's largest slice, in the grid's units."""
    settings = settings or OutlineSettings()
    contour = outline_of(mask)
    # Descriptors always see the same harmonics, so that their names keep one meaning.
    coefficients = fourier.fit(
        contour.points, max(settings.harmonics, fourier.HARMONICS), staircase=fourier.STAIRCASE
    )
    k = np.abs(fourier.orders(coefficients))
    values = {}
    if settings.descriptors:
        described = describe(coefficients[k <= fourier.HARMONICS])
        values = {f"outline_{name}": value for name, value in described.items()}
    raw = fourier.to_real(coefficients[k <= settings.harmonics])
    values |= zip(
        (f"outline_raw_{name}" for name in fourier.real_names(settings.harmonics)), raw, strict=True
    )
    centre = coefficients[k == 0][0]
    values |= {"pose_x": centre.real, "pose_y": centre.imag}
    if settings.descriptors:
        values["pose_frame_share"] = contour.frame_share
    return Measurement(tuple(values), np.array(list(values.values())), outline_findings(contour, mask))


def outline_of(mask: Mask) -> Contour:
    """The outline in its own plane in the world, so that how the array is stored makes no difference."""
    axis, index = best_slice(mask.grid, mask)
    flat = np.moveaxis(mask.data, axis, 0)[index]
    if not flat.any():
        raise empty_mask()
    contour = trace(flat)
    origin, row_step, column_step = _plane(mask.grid, axis, index)
    return replace(
        contour, points=origin + contour.points.imag * row_step + contour.points.real * column_step
    )


def outline_findings(contour: Contour, mask: Mask) -> tuple[Finding, ...]:
    findings = []
    if contour.frame_share:
        problem = "The lesion touches the edge of the picture, so its outline is closed along that edge."
        findings.append(Finding("warning", "cut-off", problem, "Use a wider view if there is one."))
    # A mask that was read from a file says so already.
    if contour.pieces > 1 and all(finding.kind != "mask-pieces" for finding in mask.findings):
        problem = f"The mask is in {contour.pieces} pieces. The outline is that of the largest."
        findings.append(Finding("warning", "outline-pieces", problem, "Erase any piece that is not lesion."))
    return tuple(findings)


def _plane(grid: Grid, axis: int, index: int) -> tuple[complex, complex, complex]:
    """A slice's first pixel and its steps by row and by column, on axes that follow the world's."""
    row_step, column_step = np.delete(grid.affine[:3, :3], axis, axis=1).T
    normal = np.cross(column_step, row_step)
    facing = int(np.abs(normal).argmax())
    normal *= np.sign(normal[facing]) / np.linalg.norm(normal)
    across = np.eye(3)[1 if facing == 0 else 0]
    across -= normal * (across @ normal)
    to_plane = (across + 1j * np.cross(normal, across)) / np.linalg.norm(across)
    origin = grid.affine[:3, 3] + index * grid.affine[:3, axis]
    return origin @ to_plane, row_step @ to_plane, column_step @ to_plane
