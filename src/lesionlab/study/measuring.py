"""Measures one sequence of one case, by a plan that is already fixed."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Acquisition, Image, Mask, Measurement
from lesionlab.features.colour import measure_colour
from lesionlab.features.embedding import measure_embedding
from lesionlab.features.outline import measure_outline
from lesionlab.features.photo_scale import PictureScale, rescale
from lesionlab.io.likeness import signature
from lesionlab.io.pairs import read_pair
from lesionlab.study.cache import Codec, Record, as_arrays
from lesionlab.study.settings import FeatureSettings


@dataclass(frozen=True)
class Job:
    """A `perturbation` above 0 numbers a random change to the mask and the noise."""

    case: Case
    sequence: str
    plan: FeatureSettings
    perturbation: int = 0

    @property
    def runs_outside_python(self) -> bool:
        """Unpacking a volume and the engine's kernels let other threads run. Parsing DICOM does not."""
        sources = self.case.images.get(self.sequence), self.case.masks.get(self.sequence)
        is_plain = all(
            source and source.path.name.lower().endswith((".nii", ".nii.gz", ".nrrd")) for source in sources
        )
        return is_plain and self.plan.kind == "scan" and self.plan.sets == ("radiomics",)

    @property
    def file(self) -> str:
        source = self.case.images.get(self.sequence) or self.case.masks.get(self.sequence)
        return str(source.path) if source else ""


@dataclass(frozen=True, eq=False)
class Measured:
    """With no `names`, the case could not be measured, and its one finding says why.

    `shape` is the image's as it was read. Its copies are found by its `signature`.
    """

    names: tuple[str, ...]
    values: np.ndarray
    findings: tuple[Finding, ...]
    acquisition: Acquisition = field(default_factory=Acquisition)
    shape: tuple[int, ...] = ()
    signature: bytes = b""


def measure_job(job: Job) -> Measured:
    try:
        image, mask, shape = prepare(job.case, job.sequence, job.plan)
        if job.perturbation:
            image, mask = _perturbed(image, mask, job)
        measurement = measure_sets(image, mask, job.plan)
    except InputError as error:
        if error.finding.kind in ("missing-extra", "missing-model"):
            raise  # no fault of this case's, and every other would fail alike
        return Measured((), np.empty(0), (replace(error.finding, file=error.finding.file or job.file),))
    findings = (*(image.findings if image else ()), *mask.findings, *measurement.findings)
    # A kept result must hold no path; the case's id says which file is meant.
    findings = tuple(dict.fromkeys(replace(finding, file="") for finding in findings))
    acquisition = image.acquisition if image else Acquisition()
    likeness = signature(image) if image else b""
    return Measured(measurement.names, measurement.values, findings, acquisition, shape, likeness)


def _perturbed(image: Image | None, mask: Mask, job: Job) -> tuple[Image | None, Mask]:
    from lesionlab.imaging.perturb import add_noise, perturb_mask

    generator = np.random.default_rng([job.perturbation, *job.case.id.encode()])
    moved = perturb_mask(mask, generator)
    return image and add_noise(image, mask, generator), moved


def prepare(case: Case, sequence: str, plan: FeatureSettings) -> tuple[Image | None, Mask, tuple[int, ...]]:
    """Read a case and bring it to the plan's scale. Also gives the shape that it had."""
    image, mask = read_pair(case, sequence)
    if mask is None:
        raise InputError("It has no mask.", "Name its mask in the table.", kind="no-mask")
    if image is None and plan.sets != ("outline",):
        raise InputError("It has no image.", "Name its image in the table.", kind="no-image")
    shape = mask.grid.shape
    if isinstance(plan.scale, PictureScale):
        if shape[0] != 1:
            problem = "The study measures flat pictures, but this is a volume."
            raise InputError(problem, "Give one slice of it, as for the other cases.", kind="other-kind")
        image, mask = rescale(image, mask, longer_side=plan.scale.longer_side, spacing=plan.scale.spacing)
    elif plan.unit not in (None, mask.grid.unit):
        raise InputError(
            f"The study measures in {plan.unit} units, but this image is in {mask.grid.unit} units.",
            "Give the pixel size of every file that has none, in a `spacing` column or with --spacing.",
            kind="no-spacing",
        )
    return image, mask, shape


def measure_sets(image: Image | None, mask: Mask, plan: FeatureSettings) -> Measurement:
    parts = list(_parts(image, mask, plan))
    return Measurement(
        tuple(name for part in parts for name in part.names),
        np.concatenate([part.values for part in parts], dtype=float),
        tuple(finding for part in parts for finding in part.findings),
    )


def _parts(image: Image | None, mask: Mask, plan: FeatureSettings) -> Iterator[Measurement]:
    if image and "radiomics" in plan.sets:
        from lesionlab.features.radiomics.engine import measure_radiomics

        yield measure_radiomics(image, mask, plan.radiomics)
    if "outline" in plan.sets:
        yield measure_outline(mask, plan.outline)
    if image and "colour" in plan.sets:
        yield measure_colour(image, mask, plan.colour)
    if image and "embedding" in plan.sets:
        yield measure_embedding(image, mask, plan.embedding)


def _encode(measured: Measured) -> Record | None:
    """A failure is not kept: its cause may lie outside the files, as a locked folder does."""
    if not measured.names:
        return None
    facts = {
        "findings": [asdict(finding) for finding in measured.findings],
        "acquisition": asdict(measured.acquisition),
        "shape": measured.shape,
    }
    packed = {"names": _packed(measured.names), "signature": measured.signature}
    return facts, {"values": measured.values} | as_arrays(packed)


def _decode(facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Measured:
    return Measured(
        _unpacked(arrays["names"].tobytes()),
        arrays["values"],
        tuple(Finding(**finding) for finding in facts["findings"]),
        Acquisition(**facts["acquisition"]),
        tuple(facts["shape"]),
        arrays["signature"].tobytes(),
    )


@lru_cache(maxsize=16)
def _packed(names: tuple[str, ...]) -> bytes:
    """As plain text, a case's names would take four times the room of its values."""
    return zlib.compress("\n".join(names).encode())


@lru_cache(maxsize=16)
def _unpacked(names: bytes) -> tuple[str, ...]:
    return tuple(zlib.decompress(names).decode().split("\n"))


CODEC = Codec(_encode, _decode)
