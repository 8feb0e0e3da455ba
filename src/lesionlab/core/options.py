"""The base of every group of settings."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lesionlab.core.errors import InputError, suggest


class Options(BaseModel):
    """Frozen settings. An unknown key is an error that names the nearest valid one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"'{key}' is not a setting. {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], file: str | Path = "") -> Self:
        """Validate what a user wrote, and refuse it in their terms."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = " ".join(_describe(detail) for detail in error.errors())
            raise InputError(problems, file=file, kind="bad-setting") from None


def _describe(detail: Mapping[str, Any]) -> str:
    where = ".".join(part for part in detail["loc"] if isinstance(part, str))
    if detail["type"] == "value_error":
        message = str(detail["ctx"]["error"])
    else:
        message = f"{detail['msg']}, not {detail['input']!r}."
    return f"Setting '{where}': {message}" if where else message
