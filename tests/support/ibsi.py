"""Reading IBSI's images and comparing with its rounded reference values."""

import csv
from decimal import Decimal

from lesionlab.io.images import read_image
from lesionlab.io.masks import read_mask


def read_case(folder):
    image = read_image(folder / "image.nii.gz")
    return image, read_mask(folder / "mask.nii.gz", like=image)


def reference_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if row["reference_value"] and not row["family"].startswith("Diagnostics")]


def misses(rows, values):
    """The rows whose value, rounded as the reference is printed, lies outside the tolerance."""
    found = []
    for row in rows:
        printed = Decimal(row["reference_value"])
        last_digit = 10.0 ** min(printed.normalize().as_tuple().exponent, printed.adjusted() - 2)
        allowed = float(row["tolerance"] or 0) + last_digit / 2
        if not abs(values[row["tag"]] - float(printed)) <= allowed * (1 + 1e-9):
            found.append((row["tag"], values[row["tag"]], row["reference_value"], row["tolerance"]))
    return found
