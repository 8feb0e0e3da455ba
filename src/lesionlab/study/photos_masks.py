"""Making one photograph's mask, in a folder where a person may have corrected it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError
from lesionlab.core.images import Image, Mask
from lesionlab.curves.contour import trace
from lesionlab.features.outline import outline_findings
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.io.write import atomic, safe_name
from lesionlab.report.contact_sheet import Thumbnail, thumbnail
from lesionlab.report.stages import draw_stages
from lesionlab.segmentation.mask_files import made_by, save_mask
from lesionlab.segmentation.segmenter import load_segmenter, segmenter_name

Origin = Literal["drawn", "corrected", "automatic", "failed"]
ORIGINS: tuple[Origin, ...] = ("drawn", "corrected", "automatic", "failed")
_DOUBTFUL = 0.3


@dataclass(frozen=True)
class MaskJob:
    case: Case
    sequence: str
    folder: Path
    method: str
    overwrite: bool = False
    stages: bool = False

    @property
    def name(self) -> str:
        return f"{self.case.id}_{self.sequence}" if self.sequence else self.case.id

    @property
    def path(self) -> Path:
        return self.folder / f"{safe_name(self.name)}.png"


@dataclass(frozen=True)
class MadeMask:
    """`flags` are about the outline; measuring it would raise them again."""

    origin: Origin
    confidence: float = float("nan")
    findings: tuple[Finding, ...] = ()
    flags: tuple[Finding, ...] = ()
    thumbnail: Thumbnail | None = None


def make_mask(job: MaskJob) -> MadeMask:
    """Bad input comes back as a `failed` mask, so that one case never stops the others."""
    image = None
    source = job.case.images[job.sequence]
    ours = made_by(job.path) is not None
    try:
        image = read_image(source, spacing=job.case.spacing)
        if job.path.exists() and not (ours or job.overwrite):
            mask = read_mask(job.path, like=image)
            return _described(MadeMask("corrected"), job, image, mask, "corrected by you")
        return _segment(job, image)
    except InputError as error:
        if ours:
            job.path.unlink()
        finding = replace(error.finding, case=job.case.id, file=error.finding.file or str(source.path))
        shown = image if image and len(image.data) == 1 else None
        picture = thumbnail(f"{job.name}: {finding.problem}", shown, None) if shown else None
        return MadeMask("failed", findings=(finding,), thumbnail=picture)


def _segment(job: MaskJob, image: Image) -> MadeMask:
    found = load_segmenter(job.method)(image)
    save_mask(found.mask.data[0], job.path, segmenter_name(job.method))
    if job.stages:
        (job.folder / "stages").mkdir(exist_ok=True)
        with atomic(job.folder / "stages" / job.path.name) as temporary:
            draw_stages(found.stages).save(temporary, "PNG", compress_level=3)
    findings = tuple(finding.about(job.case.id) for finding in found.mask.findings)
    if found.confidence < _DOUBTFUL:
        problem, fix = "The automatic mask is doubtful.", "Look at it on the contact sheet."
        findings += (Finding("warning", "doubtful-mask", problem, fix, job.case.id),)
    made = MadeMask("automatic", found.confidence, findings)
    return _described(made, job, image, found.mask, f"{found.confidence:.2f}")


def _described(made: MadeMask, job: MaskJob, image: Image, mask: Mask, remark: str) -> MadeMask:
    flags = tuple(finding.about(job.case.id) for finding in outline_findings(trace(mask.data[0])))
    kinds = {finding.kind for finding in (*flags, *made.findings)}
    remark += ", cut off" * ("cut-off" in kinds) + ", in pieces" * any("pieces" in kind for kind in kinds)
    return replace(made, flags=flags, thumbnail=thumbnail(f"{job.name}: {remark}", image, mask))
