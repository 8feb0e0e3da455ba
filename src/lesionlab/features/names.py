"""Features in plain language."""

from __future__ import annotations

from lesionlab.features import photo_names
from lesionlab.features.radiomics import describe as radiomics_names


def plain_name(column: str) -> str:
    """A phrase for one of our columns, with its sequence and filter; any other column is its own name."""
    parts = column.split("_")
    for cut in range(len(parts)):
        rest = "_".join(parts[cut:])
        phrase = photo_names.describe(rest) or radiomics_names.describe(rest)
        if phrase is None and rest.startswith("embedding_"):
            phrase = f"a pretrained network's feature {rest.partition('_')[2]}"
        if phrase:
            prefix = " ".join(part for part in parts[:cut] if part != "original")
            return f"{phrase} ({prefix})" if prefix else phrase
    return column
