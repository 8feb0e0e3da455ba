"""The pseudonyms that `draft` gives to cases and patients, and the file that is their key."""

from __future__ import annotations

import hmac
import secrets
from pathlib import Path

import pandas as pd

from lesionlab.core.errors import Finding, InputError, newer_format
from lesionlab.io.tables import read_table
from lesionlab.io.write_tables import write_table

KEY_FORMAT = 1


class Key:
    """Salted pseudonyms. Without the salt, no one can test a guessed patient number against them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._originals: dict[str, str] = {}
        self._salt = f"s{secrets.token_hex(16)}"
        self._is_used = False
        if path.exists():
            earlier = read_table(path, expect=("pseudonym", "original")).fillna("")
            if not {"pseudonym", "original", "salt", "format"} <= set(earlier.columns):
                raise InputError(
                    "This file is in the way of the key.", "Move it, or give -o another name.", path
                )
            if earlier["format"].iloc[0] != str(KEY_FORMAT):
                raise newer_format(path)
            self._salt = earlier["salt"].iloc[0]
            self._originals = dict(zip(earlier["pseudonym"], earlier["original"], strict=True))

    def name(self, prefix: str, original: str, shown: str = "") -> str:
        digest = hmac.new(
            self._salt.encode(), original.encode("utf-8", "surrogatepass"), "sha256"
        ).hexdigest()
        pseudonym = f"{prefix}-{digest[:10]}"
        self._originals[pseudonym], self._is_used = shown or original, True
        return pseudonym

    def save(self) -> list[Finding]:
        if not self._is_used:
            return []
        frame = pd.DataFrame(self._originals.items(), columns=["pseudonym", "original"])
        path = write_table(frame.assign(salt=self._salt, format=KEY_FORMAT), self._path)
        path.chmod(0o600)
        problem = "Ids and groups are pseudonyms, and this is their key."
        return [
            Finding("note", "key", problem, "Keep it, and the table's paths, to yourself.", file=str(path))
        ]
