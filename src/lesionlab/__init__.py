"""From lesion images to a validated diagnostic model, a report and a reader study.

Each name is imported when it is first used, so that `import lesionlab` is instant.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from lesionlab.core.errors import Finding, InputError
from lesionlab.core.version import __version__

if TYPE_CHECKING:
    from lesionlab.io.images import read_image
    from lesionlab.io.masks import read_mask
    from lesionlab.study.check import check
    from lesionlab.study.demo import demo
    from lesionlab.study.draft import draft
    from lesionlab.study.extract import extract
    from lesionlab.study.maps import map_features
    from lesionlab.study.measure import measure
    from lesionlab.study.predict import predict
    from lesionlab.study.reader_analysis import analyse_reads, export_reads
    from lesionlab.study.reader_create import create_reader_study
    from lesionlab.study.reader_serve import reader_links, serve_reader_study
    from lesionlab.study.run import run
    from lesionlab.study.run_folder import RunFolder
    from lesionlab.study.score import score
    from lesionlab.study.segment import segment
    from lesionlab.study.train_segmenter import train_segmenter

_HOMES = {
    "RunFolder": "study.run_folder",
    "analyse_reads": "study.reader_analysis",
    "check": "study.check",
    "create_reader_study": "study.reader_create",
    "demo": "study.demo",
    "draft": "study.draft",
    "export_reads": "study.reader_analysis",
    "extract": "study.extract",
    "map_features": "study.maps",
    "measure": "study.measure",
    "predict": "study.predict",
    "read_image": "io.images",
    "read_mask": "io.masks",
    "reader_links": "study.reader_serve",
    "run": "study.run",
    "score": "study.score",
    "segment": "study.segment",
    "serve_reader_study": "study.reader_serve",
    "train_segmenter": "study.train_segmenter",
}

__all__ = [
    "Finding",
    "InputError",
    "RunFolder",
    "__version__",
    "analyse_reads",
    "check",
    "create_reader_study",
    "demo",
    "draft",
    "export_reads",
    "extract",
    "map_features",
    "measure",
    "predict",
    "read_image",
    "read_mask",
    "reader_links",
    "run",
    "score",
    "segment",
    "serve_reader_study",
    "train_segmenter",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lesionlab' has no attribute '{name}'")
    globals()[name] = found = getattr(importlib.import_module(f"lesionlab.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
