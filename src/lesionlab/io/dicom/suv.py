"""PET as the standardised uptake value by body weight."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Sequence

import numpy as np

from lesionlab.core.errors import InputError
from lesionlab.io.dicom.frames import Frame
from lesionlab.io.dicom.header import Fields

_DAY, _HOUR = 86_400, 3_600


def suv_factors(frames: Sequence[Frame]) -> np.ndarray:
    """What turns each frame's rescaled values into SUV.

    A scan that lacks what this needs is refused: left in Bq/ml, it would pass for a thousandfold uptake.
    """
    try:
        scan_start = min(_clock(frame.fields.text("AcquisitionTime")) or math.inf for frame in frames)
        return np.array([_factor(frame.fields, scan_start) for frame in frames])
    except InputError as error:
        problem = f"The PET cannot be turned into SUV: {error.finding.problem}."
        fix = "Export it again with weight, dose and times kept, or supply an SUV image as NIfTI."
        raise InputError(problem, fix, frames[0].instance.path, "no-suv") from None


def _factor(fields: Fields, scan_start: float) -> float:
    units = fields.text("Units") or fields.text("RescaleType").upper()
    if units == "GML":
        if fields.text("SUVType") not in ("", "BW"):
            raise InputError(f"it holds SUV of type {fields.text('SUVType')}, not by body weight")
        return 1.0
    if units == "CNTS" and (ready := fields.number("PhilipsSUVFactor")):
        return ready
    to_activity = (
        1.0 if units == "BQML" else fields.number("PhilipsActivityFactor") if units == "CNTS" else None
    )
    if not to_activity:
        raise InputError(f"its units are '{units}', not Bq/ml")
    drug = next(iter(fields.items("RadiopharmaceuticalInformationSequence")), Fields({}))
    weight = _needed(fields, "PatientWeight", "the patient's weight")
    dose = _needed(drug, "RadionuclideTotalDose", "the injected dose")
    # Both are often typed in the wrong unit, and no true value lies near these bounds.
    grams, becquerels = weight if weight > 1_000 else weight * 1_000, dose * 1e6 if dose < 10_000 else dose
    return to_activity * grams / (becquerels * _share_left(fields, drug, scan_start))


def _needed(fields: Fields, keyword: str, what: str) -> float:
    value = fields.number(keyword)
    if not value or value < 0:
        raise InputError(f"its header lacks {what}")
    return value


def _share_left(fields: Fields, drug: Fields, scan_start: float) -> float:
    """The share of the dose that is left at the moment to which the voxels are corrected."""
    correction = fields.text("DecayCorrection")
    if correction == "ADMIN":
        return 1.0
    half_life = _needed(drug, "RadionuclideHalfLife", "the half-life")
    injected_on = drug.text("RadiopharmaceuticalStartDateTime")
    injected = _clock(injected_on[8:] or drug.text("RadiopharmaceuticalStartTime"))
    moment = (
        _mid_frame(fields, half_life)
        if correction == "NONE"
        else _reference_time(fields, half_life, scan_start)
    )
    if injected is None or moment is None:
        raise InputError("its header lacks the time of the injection or of the scan")
    # Anonymisers shift some dates and not others, so dates are used only where the wait may be days.
    elapsed = (moment - injected + _HOUR) % _DAY - _HOUR
    if half_life > 6 * _HOUR:
        elapsed = (
            _days_between(injected_on, fields.text("AcquisitionDate") or fields.text("SeriesDate")) * _DAY
        )
        elapsed += moment - injected
    if not -_HOUR <= elapsed <= 8 * half_life:
        raise InputError(f"its header puts the scan {elapsed / _HOUR:.1f} hours after the injection")
    return 0.5 ** (elapsed / half_life)


def _reference_time(fields: Fields, half_life: float, scan_start: float) -> float | None:
    """The start of the scan. Reprocessing overwrites the series' time, which then lies after it."""
    maker = fields.text("Manufacturer").upper()
    private = (
        "SiemensDecayDateTime" if "SIEMENS" in maker else "GEScanDateTime" if maker.startswith("GE") else None
    )
    stated = fields.text("DecayCorrectionDateTime") or (fields.text(private) if private else "")
    if (moment := _clock(stated[8:])) is not None:
        return moment
    series_time = _clock(fields.text("SeriesTime"))
    if scan_start == math.inf or (series_time is not None and (scan_start - series_time + 1) % _DAY < _HOUR):
        return series_time
    offset = fields.number("FrameReferenceTime")
    # GE measures that offset to the start of the frame, and the others to its mean moment.
    frame_time = (
        _clock(fields.text("AcquisitionTime")) if maker.startswith("GE") else _mid_frame(fields, half_life)
    )
    return scan_start if offset is None or frame_time is None else frame_time - offset / 1_000


def _mid_frame(fields: Fields, half_life: float) -> float | None:
    """The moment at which the decaying activity equals its mean over the frame."""
    start, rate = _clock(fields.text("AcquisitionTime")), math.log(2) / half_life
    decay = rate * (fields.number("ActualFrameDuration") or 0) / 1_000
    return start if start is None or decay <= 0 else start + math.log(decay / -math.expm1(-decay)) / rate


def _clock(text: str) -> float | None:
    """Seconds since midnight."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?", text)
    return int(match[1]) * _HOUR + int(match[2]) * 60 + float(match[3] or 0) if match else None


def _days_between(first: str, last: str) -> int:
    try:
        return (datetime.date.fromisoformat(last[:8]) - datetime.date.fromisoformat(first[:8])).days
    except ValueError:
        raise InputError("its header lacks the date of the injection or of the scan") from None
