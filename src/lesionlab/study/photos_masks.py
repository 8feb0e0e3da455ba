"""Making masks in a folder where a person may have corrected some."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lesionlab.core.cohort import Case
from lesionlab.core.errors import Finding, InputError, newer_format
from lesionlab.core.images import Image, Mask
from lesionlab.curves.contour import trace
from lesionlab.features.outline import outline_findings
from lesionlab.io.fingerprint import MISSING, content_digest, fingerprint
from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask
from lesionlab.io.write import atomic, safe_name
from lesionlab.report.contact_sheet import Thumbnail, thumbnail
from lesionlab.report.stages import draw_stages
from lesionlab.segmentation.mask_files import encode_mask, made_by
from lesionlab.segmentation.segmenter import load_segmenter, segmenter_name
from lesionlab.study.cache import Cache, Codec, Record, as_arrays, code_digest, digest
from lesionlab.study.output import read_json, write_json

Origin = Literal["drawn", "corrected", "automatic", "failed"]
ORIGINS: tuple[Origin, ...] = ("drawn", "corrected", "automatic", "failed")
_RECORD, _SET_ASIDE = ".photographs.json", "set-aside"
_DOUBTFUL = 0.4
_SEGMENTING_CODE = ("core", "curves", "io", "segmentation", "report", "study")


@dataclass(frozen=True)
class MaskJob:
    case: Case
    sequence: str
    folder: Path
    method: str
    overwrite: bool = False
    stages: bool = False
    is_corrected: bool = False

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
    png: bytes = b""


def write_masks(wanted: Sequence[MaskJob], cache: Cache, jobs: int | None) -> list[MadeMask]:
    """Only files that are our own untouched work are replaced or removed, unless a job says `overwrite`."""
    set_aside = _set_aside_stale(wanted)
    wanted = [replace(job, is_corrected=not job.overwrite and _is_someones_work(job.path)) for job in wanted]
    results = cache.run(
        _make_mask, wanted, key=_key, codec=Codec(_encode, _decode), jobs=jobs, label="Segmenting"
    )
    made = []
    for job, result in zip(wanted, results, strict=True):
        if not job.is_corrected:
            _put(job, result.png)
        made.append(replace(result, png=b"", findings=(*set_aside.get(job.name, ()), *result.findings)))
    return made


def _set_aside_stale(wanted: Sequence[MaskJob]) -> dict[str, tuple[Finding]]:
    """Move a person's mask out of the way if the photograph under its id is no longer the one it was for."""
    folder = wanted[0].folder
    record: dict[str, Any] = {"format": 1, "photographs": {}}
    if (folder / _RECORD).exists():
        record = read_json(folder / _RECORD)
    if record.get("format") != 1:
        raise newer_format(folder)
    known, findings = record["photographs"], {}
    for job in wanted:
        photograph = fingerprint(job.case.images[job.sequence])
        if photograph == MISSING:
            continue
        if known.get(job.path.name, photograph) != photograph and _is_someones_work(job.path):
            (folder / _SET_ASIDE).mkdir(exist_ok=True)
            job.path.replace(folder / _SET_ASIDE / f"{job.path.stem}-{content_digest(job.path)[:8]}.png")
            problem = "The photograph has changed since you corrected its mask, so that mask was not used."
            fix = f"It is in the masks' {_SET_ASIDE} folder. If it is still right, put it back, renamed."
            findings[job.name] = (Finding("warning", "mask-set-aside", problem, fix, job.case.id),)
        known[job.path.name] = photograph
    write_json(record, folder / _RECORD)
    return findings


def _is_someones_work(path: Path) -> bool:
    return path.exists() and made_by(path) is None


def _put(job: MaskJob, png: bytes) -> None:
    if not png:
        if made_by(job.path):
            job.path.unlink()
    elif not job.path.exists() or job.path.read_bytes() != png:
        with atomic(job.path) as temporary:
            temporary.write_bytes(png)


def _make_mask(job: MaskJob) -> MadeMask:
    """Bad input comes back as a `failed` mask, so that one case never stops the others."""
    image = None
    source = job.case.images[job.sequence]
    try:
        image = read_image(source, spacing=job.case.spacing)
        if job.is_corrected:
            mask = read_mask(job.path, like=image)
            return _described(MadeMask("corrected"), job, image, mask, "corrected by you")
        return _segment(job, image)
    except InputError as error:
        finding = replace(error.finding, case=job.case.id, file=error.finding.file or str(source.path))
        shown = image if image and len(image.data) == 1 else None
        picture = thumbnail(f"{job.name}: {finding.problem}", shown, None) if shown else None
        return MadeMask("failed", findings=(finding,), thumbnail=picture)


def _segment(job: MaskJob, image: Image) -> MadeMask:
    found = load_segmenter(job.method)(image)
    if job.stages:
        (job.folder / "stages").mkdir(exist_ok=True)
        with atomic(job.folder / "stages" / job.path.name) as temporary:
            draw_stages(found.stages).save(temporary, "PNG", compress_level=3)
    findings = tuple(finding.about(job.case.id) for finding in found.mask.findings)
    if found.confidence < _DOUBTFUL:
        problem, fix = "The automatic mask is doubtful.", "Look at it on the contact sheet."
        findings += (Finding("warning", "doubtful-mask", problem, fix, job.case.id),)
    png = encode_mask(found.mask.data[0], segmenter_name(job.method))
    made = MadeMask("automatic", found.confidence, findings, png=png)
    return _described(made, job, image, found.mask, f"{found.confidence:.2f}")


def _described(made: MadeMask, job: MaskJob, image: Image, mask: Mask, remark: str) -> MadeMask:
    flags = tuple(finding.about(job.case.id) for finding in outline_findings(trace(mask.data[0]), mask))
    kinds = {finding.kind for finding in (*flags, *mask.findings)}
    remark += ", cut off" * ("cut-off" in kinds) + ", in pieces" * any("pieces" in kind for kind in kinds)
    return replace(made, flags=flags, thumbnail=thumbnail(f"{job.name}: {remark}", image, mask))


def _key(job: MaskJob) -> str:
    maker = content_digest(job.path) if job.is_corrected else segmenter_name(job.method)
    photograph = fingerprint(job.case.images[job.sequence])
    return digest(code_digest(*_SEGMENTING_CODE), job.case.id, job.name, job.case.spacing, photograph, maker)


def _encode(made: MadeMask) -> Record | None:
    """A failure is not kept: it names a path, and its cause may lie outside the files."""
    if made.origin == "failed" or made.thumbnail is None:
        return None
    facts = {
        "origin": made.origin,
        "confidence": made.confidence,
        "findings": [asdict(finding) for finding in made.findings],
        "flags": [asdict(finding) for finding in made.flags],
        "caption": made.thumbnail.caption,
    }
    files = {"png": made.png, "thumbnail": made.thumbnail.picture}
    return facts, as_arrays(files)


def _decode(facts: dict[str, Any], files: dict[str, np.ndarray]) -> MadeMask:
    findings, flags = (tuple(Finding(**each) for each in facts[name]) for name in ("findings", "flags"))
    picture = Thumbnail(facts["caption"], files["thumbnail"].tobytes())
    return MadeMask(facts["origin"], facts["confidence"], findings, flags, picture, files["png"].tobytes())
