"""The stored pixels of DICOM frames, and the values that they stand for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.dicom.frames import Frame
from lesionlab.io.dicom.header import Fields, Instance, reading_dicom
from lesionlab.io.dicom.suv import suv_factors
from lesionlab.io.files import damaged, reading
from lesionlab.io.limits import check_volume
from lesionlab.io.voxels import drop_equal_channels, rescale

PLAIN_SYNTAXES = (ImplicitVRLittleEndian, ExplicitVRLittleEndian)


def read_values(frames: Sequence[Frame]) -> tuple[np.ndarray, list[Finding]]:
    """The frames as one array, in Hounsfield units, SUV, or what the scanner measured."""
    fields = frames[0].fields
    stored = read_stored(frames)
    if stored.ndim == 4:
        colours = (
            stored if stored.dtype == np.uint8 else np.rint(stored / _colour_step(fields)).astype(np.uint8)
        )
        is_lossy = fields.text("LossyImageCompression") == "01"
        return drop_equal_channels(colours, is_lossy=is_lossy), []
    bits, tables = fields.number("BitsStored") or 8, fields.items("ModalityLUTSequence")
    if tables:
        planes = zip(stored, frames, strict=True)
        stored = np.stack([apply_modality_lut(plane, _load(frame.instance)) for plane, frame in planes])
        bits = tables[0].numbers("LUTDescriptor")[-1]
    findings = []
    has_units = fields.text("Modality") in ("CT", "PT")
    if fields.text("PhotometricInterpretation") == "MONOCHROME1" and not has_units:
        stored = (-1 if stored.dtype.kind == "i" else 2 ** int(bits) - 1) - stored
        problem = "It stores white as 0 (MONOCHROME1), so its values are reversed."
        findings.append(Finding("note", "inverted", problem))
    if tables:
        return stored, findings
    slopes, intercepts = np.array([_scale(frame.fields) for frame in frames]).T
    if fields.text("Modality") == "PT":
        factors = suv_factors(frames)
        slopes, intercepts = slopes * factors, intercepts * factors
        findings.append(Finding("note", "suv", "PET values are SUV by body weight."))
    return rescale(stored, slopes[:, None, None], intercepts[:, None, None]), findings


def _colour_step(fields: Fields) -> float:
    is_palette = fields.text("PhotometricInterpretation") == "PALETTE COLOR"
    return (2 ** (16 if is_palette else int(fields.number("BitsStored") or 16)) - 1) / 255


def _scale(fields: Fields) -> tuple[float, float]:
    slope = fields.number("RescaleSlope", "DoseGridScaling") or 1.0
    intercept = fields.number("RescaleIntercept") or 0.0
    # Philips' public slope is for display. Only its private one makes two scans comparable.
    private = fields.number("PhilipsScaleSlope") if fields.text("Modality") == "MR" else None
    return (1 / private, intercept / (slope * private)) if private else (slope, intercept)


def read_stored(frames: Sequence[Frame]) -> np.ndarray:
    first = frames[0]
    bytes_a_pixel = -(-int(first.fields.number("BitsAllocated") or 16) // 8)
    check_volume((len(frames), *first.shape), bytes_a_pixel, first.instance.path)
    types = {_plain_type(frame) for frame in frames}
    if len(types) == 1 and (plain := types.pop()):
        return _read_plain(frames, *plain)
    planes, instance, decoded = [], None, np.empty(0)
    for frame in frames:
        if frame.instance is not instance:
            instance, decoded = frame.instance, decode(frame.instance)
        (top, left), (rows, columns) = frame.corner, frame.shape
        planes.append(decoded[frame.index, top : top + rows, left : left + columns])
    if len({plane.shape for plane in planes}) > 1:
        raise damaged(first.instance.path.parent, "The series mixes colour and grey slices.")
    return np.stack(planes)


def _plain_type(frame: Frame) -> tuple[np.dtype, int] | None:
    """The type and the unused high bits of grey pixels that lie in the file just as they do in memory."""
    fields = frame.fields
    bits, used = fields.number("BitsAllocated"), fields.number("BitsStored")
    is_grey = (
        fields.text("PhotometricInterpretation").startswith("MONO") and fields.number("SamplesPerPixel") == 1
    )
    is_whole = frame.shape == frame.instance.shape and frame.instance.syntax in PLAIN_SYNTAXES
    if not (is_grey and is_whole and bits in (8, 16, 32) and used and used <= bits):
        return None
    kind = "i" if fields.number("PixelRepresentation") else "u"
    return np.dtype(f"<{kind}{int(bits) // 8}"), int(bits - used)


def _read_plain(frames: Sequence[Frame], dtype: np.dtype, unused_bits: int) -> np.ndarray:
    """Each slice goes from the disk straight to its place in the volume."""
    with reading(frames[0].instance.path):
        stored = np.empty((len(frames), *frames[0].shape), dtype)
    for plane, frame in zip(stored, frames, strict=True):
        instance = frame.instance
        offset, length = instance.pixels or (0, 0)
        with reading(instance.path), instance.path.open("rb", buffering=0) as file:
            file.seek(offset + frame.index * plane.nbytes)
            is_short = not plane.nbytes * instance.frame_count <= length < 2**32 - 1
            if is_short or file.readinto(plane.data.cast("B")) != plane.nbytes:
                raise damaged(instance.path)
        if unused_bits:
            # Those bits may hold an overlay, or lack the sign.
            plane <<= unused_bits
            plane >>= unused_bits
    return stored


def _load(instance: Instance) -> pydicom.Dataset:
    with reading_dicom(instance.path):
        dataset = pydicom.dcmread(instance.path, force=True)
        dataset.file_meta.TransferSyntaxUID = instance.syntax
    return dataset


def decode(instance: Instance) -> np.ndarray:
    """All of a file's frames, through pydicom's decoders."""
    dataset = _load(instance)
    with reading_dicom(instance.path):
        try:
            pixels = pixel_array(dataset, allow_excess_frames=False)
        except (RuntimeError, NotImplementedError) as error:
            problem = (
                f"Its pixels ({instance.syntax.name}) are damaged, or packed in a way that cannot be read."
            )
            fix = "Export it again, uncompressed if you can."
            raise InputError(problem, fix, instance.path, "unsupported-file") from error
        except (
            AttributeError,
            TypeError,
        ) as error:  # pydicom's way of saying that a needed element is absent
            raise damaged(instance.path) from error
        if dataset.PhotometricInterpretation == "PALETTE COLOR" and not instance.is_mask:
            pixels = apply_color_lut(pixels, dataset)[..., :3]
            # Some palettes keep 8-bit colours in 16-bit entries.
            pixels = pixels.astype(np.uint8) if pixels.max() <= 255 else pixels
    return pixels if instance.frame_count > 1 else pixels[None]
