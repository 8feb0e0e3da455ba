"""One DICOM file's header, and the view of it that each of its frames has.

Values are decoded here from their raw bytes, since a series asks for some thirty from each of hundreds of
files, and building pydicom's objects for them takes longer than reading the pixels.
"""

from __future__ import annotations

import re
import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydicom import Dataset, config
from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_partial
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from lesionlab.io.dicom.walk import PIXEL_TAGS, Unusual, Walked, walk
from lesionlab.io.files import is_dicom, reading
from lesionlab.io.limits import MAX_UNPACKED_BYTES, check_limit

# Vendors' tags, with the types that files of implicit syntax do not state.
_PRIVATE = {
    "GEScanDateTime": (0x0009100D, "DT"),
    "SiemensBValue": (0x0019100C, "IS"),
    "SiemensImageHeader": (0x00291010, "OB"),
    "GEBValue": (0x00431039, "IS"),
    "SiemensDecayDateTime": (0x00711022, "DT"),
    "PhilipsBValue": (0x20011003, "FL"),
    "PhilipsScaleSlope": (0x2005100E, "FL"),
    "PhilipsFrameSequence": (0x2005140F, "SQ"),
    "PhilipsSUVFactor": (0x70531000, "DS"),
    "PhilipsActivityFactor": (0x70531009, "DS"),
}
_BINARY_NUMBERS = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d", "US or SS": "H"}
_PRIVATE_TAGS = frozenset(tag for tag, _ in _PRIVATE.values())
_USUAL_HEADER_BYTES = 1 << 15
# The functional groups that say where a frame lies and what it holds. A later one overrides an earlier one.
_MACROS = (
    "PhilipsFrameSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRDiffusionSequence",
    "SegmentIdentificationSequence",
)
_IDENTIFYING = ("PatientName", "PatientID", "PatientBirthDate", "OtherPatientIDs", "AccessionNumber")


@contextmanager
def reading_dicom(path: Path) -> Iterator[None]:
    """As `reading`, with pydicom's errors, and without its warnings, which quote the header."""
    errors = (
        InvalidDicomError,
        BytesLengthException,
        struct.error,
        ValueError,
        NotImplementedError,
        KeyError,
    )
    with reading(path, *errors), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@cache
def _tag(keyword: str) -> tuple[int, str]:
    tag = tag_for_keyword(keyword)
    return _PRIVATE[keyword] if tag is None else (tag, dictionary_VR(tag))


@dataclass(frozen=True, eq=False)
class Fields:
    """Data elements by keyword. An absent or empty one gives "", () or None."""

    elements: Mapping[int, Any]
    encodings: Any = None

    @classmethod
    def of(cls, dataset: Dataset) -> Fields:
        return cls({int(tag): element for tag, element in dataset.items()}, dataset.original_character_set)

    @classmethod
    def of_walked(cls, walked: Walked) -> Fields:
        """Its elements stay pairs of a type and bytes, since most are never asked for."""
        return cls(walked.elements, _encodings(cls(walked.elements).raw("SpecificCharacterSet") or b""))

    def __contains__(self, keyword: str) -> bool:
        return _tag(keyword)[0] in self.elements

    def raw(self, keyword: str) -> Any:
        element = self.elements.get(_tag(keyword)[0])
        if element is None:
            return None
        return element[1] if type(element) is tuple else element.value

    def text(self, keyword: str) -> str:
        value = self.raw(keyword)
        if isinstance(value, bytes):
            is_plain = value.isascii() and b"\x1b" not in value
            value = value.decode("ascii") if is_plain else self._converted(keyword)
        return "" if value is None else str(value).strip(" \0")

    def numbers(self, keyword: str) -> tuple[float, ...]:
        tag, usual_type = _tag(keyword)
        element = self.elements.get(tag)
        if type(element) is tuple:
            kind = usual_type if element[0] in (None, b"UN") else element[0].decode()
            return _parse_numbers(element[1], kind, True)
        if element is None or element.value is None:
            return ()
        if not isinstance(element, RawDataElement):
            return tuple(map(float, element.value if element.VM > 1 else [element.value] * element.VM))
        stated_type = usual_type if element.VR in (None, "UN") else element.VR
        return _parse_numbers(element.value, stated_type, element.is_little_endian)

    def number(self, *keywords: str) -> float | None:
        """The first of these that the header has."""
        return next((values[0] for keyword in keywords if (values := self.numbers(keyword))), None)

    def items(self, keyword: str) -> list[Fields]:
        return [Fields.of(item) for item in self._converted(keyword) or ()] if keyword in self else []

    def _converted(self, keyword: str) -> Any:
        tag, usual_type = _tag(keyword)
        element = self.elements[tag]
        if type(element) is tuple:
            kind, value = element
            element = RawDataElement(Tag(tag), kind and kind.decode(), len(value), value, 0, not kind, True)
        if not isinstance(element, RawDataElement):
            return element.value
        if element.VR in (None, "UN"):
            element = element._replace(VR=usual_type, is_implicit_VR=True)
        return convert_raw_data_element(element, encoding=self.encodings).value

    def with_groups(self, groups: Fields) -> Fields:
        """These fields under those of one item of functional groups."""
        elements = dict(self.elements)
        for macro in _MACROS:
            for item in groups.items(macro)[:1]:
                elements.update(item.elements if macro != "PhilipsFrameSequence" else _private_only(item))
        return Fields(elements, self.encodings)

    def anonymous(self, text: str) -> str:
        """Free text from a header, without the patient's name, number or birth date."""
        parts = {part for keyword in _IDENTIFYING for part in re.split(r"[\^=\\ ,]", self.text(keyword))}
        for part in sorted((part for part in parts if len(part) > 2), key=len, reverse=True):
            text = re.sub(rf"(?<![^\W\d_]){re.escape(part)}(?![^\W\d_])", "…", text, flags=re.IGNORECASE)
        return text


@lru_cache(maxsize=64)
def _encodings(character_set: bytes) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return convert_encodings(character_set.decode("latin-1").strip(" \0").split("\\"))


def _private_only(fields: Fields) -> dict[int, Any]:
    return {tag: element for tag, element in fields.elements.items() if tag >> 16 & 1}


@lru_cache(maxsize=4096)
def _parse_numbers(value: bytes, value_type: str, is_little_endian: bool) -> tuple[float, ...]:
    if code := _BINARY_NUMBERS.get(value_type):
        count = len(value) // struct.calcsize(code)
        return struct.unpack_from(f"{'<' if is_little_endian else '>'}{count}{code}", value)
    try:
        # Some workstations write numbers in their own locale.
        return tuple(
            float(part) for part in value.strip(b" \0").replace(b",", b".").split(b"\\") if part.strip()
        )
    except ValueError:
        return ()


@dataclass(frozen=True, eq=False)
class Instance:
    """One file. `pixels` is the offset and length of its pixel data, if it has any."""

    path: Path
    fields: Fields
    syntax: UID
    pixels: tuple[int, int] | None

    @property
    def series(self) -> str:
        return self.fields.text("SeriesInstanceUID")

    @property
    def is_mask(self) -> bool:
        return self.fields.text("Modality") in ("SEG", "RTSTRUCT") or "SegmentSequence" in self.fields

    @property
    def frame_count(self) -> int:
        return max(int(self.fields.number("NumberOfFrames") or 1), 1)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.fields.number("Rows") or 0), int(self.fields.number("Columns") or 0)

    def frame_fields(self) -> list[Fields]:
        """Each frame's fields: its own functional groups, over the shared ones, over the file's."""
        shared = self.fields
        for groups in self.fields.items("SharedFunctionalGroupsSequence")[:1]:
            shared = shared.with_groups(groups)
        own = self.fields.items("PerFrameFunctionalGroupsSequence")
        return [shared.with_groups(groups) for groups in own] or [shared] * self.frame_count


def read_instance(path: Path) -> Instance | None:
    """A file's header, or None if it is not DICOM. Each sequence of a case asks for the same files again."""
    with reading(path):
        status = path.stat()
    return _read_instance(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _read_instance(path: Path, size: int, *_times: int) -> Instance | None:
    with reading(path), path.open("rb", buffering=0) as file:
        content = file.read(_USUAL_HEADER_BYTES)
        if not is_dicom(content):
            return None
        check_limit(size, MAX_UNPACKED_BYTES, "bytes", "Export fewer frames.", path)
        for more in (0, 8 * _USUAL_HEADER_BYTES, 1024 * _USUAL_HEADER_BYTES):
            content += file.read(min(more, size))
            with suppress(Unusual):
                walked = walk(content, _PRIVATE_TAGS, is_whole=len(content) == size)
                return Instance(path, Fields.of_walked(walked), _syntax(walked.syntax), walked.pixels)
    return _read_with_pydicom(path)


@cache
def _syntax(text: str) -> UID:
    return UID(text, validation_mode=config.IGNORE)


def _read_with_pydicom(path: Path) -> Instance:
    lengths = []

    def at_pixels(tag: int, _type: str | None, length: int) -> bool:
        if tag in PIXEL_TAGS:
            lengths.append(length)
        return bool(lengths)

    with reading_dicom(path), path.open("rb") as file:
        dataset = read_partial(file, at_pixels, force=True)
        is_implicit, is_little = dataset.original_encoding
        syntax = Fields.of(dataset.file_meta).text("TransferSyntaxUID")
        if not syntax:
            syntax = ExplicitVRLittleEndian if is_little else ExplicitVRBigEndian
            syntax = ImplicitVRLittleEndian if is_implicit else syntax
        pixels = (file.tell() + (8 if is_implicit else 12), lengths[-1]) if lengths else None
        return Instance(path, Fields.of(dataset), _syntax(syntax), pixels)


def forget_headers() -> None:
    """Empty the caches, as a benchmark must between rounds."""
    _read_instance.cache_clear()
    _parse_numbers.cache_clear()
