"""A quick walk over the header of an ordinary little-endian DICOM file.

A series is hundreds of files with hundreds of elements each, of which few matter. This steps over the rest,
and leaves sequences as bytes until they are asked for. Whatever is unusual in a file is left to pydicom.
"""

from __future__ import annotations

import struct
from collections.abc import Container
from dataclasses import dataclass

# Each element's type, if the file states it, and its bytes.
Elements = dict[int, tuple[bytes | None, bytes]]

PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_SYNTAX = 0x00020010
_IMPLICIT = b"1.2.840.10008.1.2"
_NOT_WALKED = (b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99")
_LONG_TYPES = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_TYPES = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_UNDEFINED = 0xFFFFFFFF
_ITEM_GROUP, _ITEM_START = 0xFFFE, 0xE000
_explicit, _implicit = struct.Struct("<HH2sH").unpack_from, struct.Struct("<HHI").unpack_from
_long = struct.Struct("<I").unpack_from


class Unusual(Exception):
    """The bytes end too soon, or are not laid out in the ordinary way."""


@dataclass(frozen=True)
class Walked:
    elements: Elements
    syntax: str
    pixels: tuple[int, int] | None


def walk(content: bytes, private_tags: Container[int], *, is_whole: bool) -> Walked:
    """The public elements before the pixels, and those of `private_tags`."""
    if content[128:132] != b"DICM":
        raise Unusual
    try:
        return _walk(content, private_tags, is_whole)
    except struct.error:
        raise Unusual from None


def _walk(content: bytes, private_tags: Container[int], is_whole: bool) -> Walked:
    elements: Elements = {}
    at, syntax = 132, b""
    while content[at : at + 2] == b"\2\0":
        group, number, _, length, at = _head(content, at, False)
        syntax = content[at : at + length].rstrip(b"\0 ") if group << 16 | number == _SYNTAX else syntax
        at += length
    is_implicit = syntax == _IMPLICIT
    # Some files say that they are implicit and are not.
    if not syntax or syntax in _NOT_WALKED or (is_implicit and content[at + 4 : at + 6] in _SHORT_TYPES):
        raise Unusual
    while at < len(content):
        group, number, kind, length, start = _head(content, at, is_implicit)
        tag = group << 16 | number
        if tag in PIXEL_TAGS:
            return Walked(elements, syntax.decode("latin-1"), (start, length))
        if length == _UNDEFINED:
            at = _sequence_end(content, start, is_implicit or kind == b"UN")
            length = at - 8 - start
        else:
            at = start + length
        if not group & 1 or tag in private_tags:
            elements[tag] = kind, content[start : start + length]
    if at > len(content) or not is_whole:
        raise Unusual
    return Walked(elements, syntax.decode("latin-1"), None)


def _head(content: bytes, at: int, is_implicit: bool) -> tuple[int, int, bytes | None, int, int]:
    """An element's group, number, type and length, and where its value starts."""
    if not is_implicit:
        group, number, kind, length = _explicit(content, at)
        if group != _ITEM_GROUP:
            if kind in _SHORT_TYPES:
                return group, number, kind, length, at + 8
            if kind not in _LONG_TYPES:
                raise Unusual
            return group, number, kind, _long(content, at + 8)[0], at + 12
    group, number, length = _implicit(content, at)
    return group, number, None, length, at + 8


def _sequence_end(content: bytes, at: int, is_implicit: bool) -> int:
    """Where a sequence of undefined length ends. Each such sequence or item ends in a marker."""
    depth = 1
    while depth:
        group, number, _, length, at = _head(content, at, is_implicit)
        if group == _ITEM_GROUP and number != _ITEM_START:
            depth -= 1
        elif length == _UNDEFINED:
            depth += 1
        else:
            at += length
    return at
