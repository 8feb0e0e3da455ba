"""Opening a user's file: what it really is, whatever its name, and what to say when it cannot be read."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import deflate

from lesionlab.core.errors import InputError
from lesionlab.io.limits import MAX_FOLDER_FILES, check_limit

Format = Literal["nifti", "nrrd", "metaimage", "picture", "dicom"]

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
VOLUME_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *VOLUME_SUFFIXES, ".dcm", ".dicom", ".ima")
GZIP_MAGIC = b"\x1f\x8b"

_PICTURE_MAGIC = (
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"II*\0",
    b"MM\0*",
    b"II+\0",
    b"MM\0+",
    b"BM",
    b"GIF8",
    b"RIFF",
)
_NIFTI_MAGIC = tuple(size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big"))
# Old scanners write DICOM with no preamble: it starts at a tag of group 2 or 8.
_BARE_DICOM_MAGIC = (
    b"\x02\0\0\0",
    b"\x02\0\x01\0",
    *(b"\x08\0%c\0" % element for element in (0, 5, 8, 0x16)),
)
_UNSUPPORTED = {
    b"PK\x03\x04": ("It is a zip archive or an Office document, not an image.", "Unpack it first."),
    b"%PDF": ("It is a PDF document, not an image.", "Export the image itself."),
    b"version https://git-lfs": ("It is a Git LFS pointer, not the image.", "Run: git lfs pull"),
    b"MATLAB": ("It is a MATLAB file, which lesionlab does not read.", "Save it as NIfTI."),
    b"\x93NUMPY": (
        "It is a NumPy file, which has no geometry.",
        "Save it as NIfTI, or pass the array in Python.",
    ),
}
# Deflate cannot pack tighter than this, so a file that claims more is cut short.
_BEST_COMPRESSION = 1032


def stem(path: Path) -> str:
    """A file's name without its image suffix, which may have two parts."""
    name = path.name
    return next((name[: -len(end)] for end in IMAGE_SUFFIXES if name.lower().endswith(end)), name)


def damaged(path: Path, what: str = "It is cut short or damaged.") -> InputError:
    return InputError(what, "Copy or export the file again.", path, "damaged-file")


@contextmanager
def reading(path: Path, *damage: type[BaseException]) -> Iterator[None]:
    """Turn the ways in which a file fails to open into refusals. `damage` adds a decoder's own errors.

    A decoder's message is not passed on, as it may quote the path or the header.
    """
    decoder_errors: tuple[type[BaseException], ...] = (
        OSError,
        EOFError,
        zlib.error,
        deflate.DeflateError,
        *damage,
    )
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        fix = "Correct the path. Paths in a table are relative to that table."
        raise InputError("The file does not exist.", fix, path, "missing-file") from None
    except IsADirectoryError:
        raise InputError("It is a folder, not a file.", "Name the file itself.", path) from None
    except PermissionError:
        fix = "Close it in other programs, and check that you may read it."
        raise InputError("The file cannot be opened.", fix, path, "unreadable-file") from None
    except MemoryError:
        fix = "Close other programs, use fewer workers (-j), or crop the image."
        raise InputError("There is not enough memory to read it.", fix, path, "too-large") from None
    except decoder_errors as error:
        raise damaged(path) from error


def read_start(path: Path, count: int = 1024) -> bytes:
    """A file's first bytes, unpacked if it is gzipped."""
    with reading(path), path.open("rb") as file:
        start = file.read(8 * count)
        if not start:
            raise damaged(path, "The file is empty.")
        return zlib.decompressobj(31).decompress(start, count) if start[:2] == GZIP_MAGIC else start[:count]


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or start.startswith(_BARE_DICOM_MAGIC)


def detect_format(path: Path) -> Format:
    """The format by content, since names mislead. A folder is taken for DICOM."""
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        return "dicom"
    start = read_start(path)
    if is_dicom(start):
        return "dicom"
    if start.startswith(_NIFTI_MAGIC) or path.name.lower().endswith((".img", ".img.gz")):
        return "nifti"
    if start.startswith(b"NRRD"):
        return "nrrd"
    if start.startswith(_PICTURE_MAGIC):
        return "picture"
    if b"NDims" in start:
        return "metaimage"
    problem, fix = next(
        (advice for magic, advice in _UNSUPPORTED.items() if start.startswith(magic)),
        (
            "It is not an image in a format that lesionlab reads, or it is damaged.",
            "Save it as DICOM, NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or BMP.",
        ),
    )
    raise InputError(problem, fix, path, "unsupported-file")


def gunzip(packed: bytes, size: int, path: Path) -> bytearray:
    """The first `size` bytes of a gzip stream, and never more, whatever the stream holds."""
    if size > _BEST_COMPRESSION * len(packed):
        raise damaged(path)
    if int.from_bytes(packed[-4:], "little") == size:
        # libdeflate takes half of zlib's time, but only unpacks one whole member of a known size.
        content = deflate.gzip_decompress(packed, size)
    else:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            content = bytearray(stream.read(size))
            stream.read(1)  # The checksum is tested on reaching the end.
    if len(content) < size:
        raise damaged(path)
    return content


def list_files(folder: Path) -> list[Path]:
    """Every file under a folder, in a fixed order, without hidden files and macOS's shadow copies."""
    files: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        check_limit(len(files), MAX_FOLDER_FILES, "files or more", "Name a smaller folder.", folder)
    return files
