"""Options that several commands share. Each is None unless given, so that it overrides a preset only then."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]
_TABLE, _FEATURES, _MODELS = "Reading the table", "Features", "Models and validation"


_REVIEW = "Robustness and uncertainty"


# What the help shows after a flag. Typer would show `<bool>`, which reads as if it wanted a value.
FLAG = " "


def _option(panel: str | None, text: str, *flags: str, metavar: str = "TEXT", least: int = 0) -> Any:
    bound = least if metavar == "N" else None
    return typer.Option(
        *flags, help=text, rich_help_panel=panel, metavar=metavar, min=bound, show_default=False
    )


OutFolder = Annotated[Path, _option(None, "The folder to write.", "-o", "--out", metavar="DIR")]
OutFile = Annotated[Path, _option(None, "The file to write.", "-o", "--out", metavar="FILE")]
Jobs = Annotated[
    int | None, _option(None, "Cores to use. By default, all.", "-j", "--jobs", metavar="N", least=1)
]
Scheduler = Annotated[
    str | None, _option(None, "Work on the Dask cluster at this address.", "--scheduler", metavar="ADDRESS")
]
Overwrite = Annotated[
    bool, _option(None, "Replace what another study left there.", "--overwrite", metavar=FLAG)
]

Id = Annotated[str | None, _option(_TABLE, "The column of case ids.", "--id", metavar="COLUMN")]
Label = Annotated[str | None, _option(_TABLE, "The column of diagnoses.", "--label", metavar="COLUMN")]
Group = Annotated[
    str | None,
    _option(_TABLE, "The column of patients or lesions to keep together.", "--group", metavar="COLUMN"),
]
Site = Annotated[
    str | None, _option(_TABLE, "The column of centres or scanners.", "--site", metavar="COLUMN")
]
Clinical = Annotated[
    str | None,
    _option(_TABLE, "Columns to use as predictors, such as age,sex.", "--clinical", metavar="COLUMNS"),
]
Classes = Annotated[
    str | None,
    _option(_TABLE, "Labels to keep or merge: mel,nv or benign=nv+bkl,malignant=mel.", "--classes"),
]
Positive = Annotated[str | None, _option(_TABLE, "The class of interest.", "--positive", metavar="CLASS")]
ImagePath = Annotated[
    str | None, _option(_TABLE, "A path, or a template such as images/{id}.jpg.", "--image", metavar="PATH")
]
MaskPath = Annotated[
    str | None, _option(_TABLE, "A path, or a template such as masks/{id}.png.", "--mask", metavar="PATH")
]
Series = Annotated[
    list[str] | None,
    _option(_TABLE, "The DICOM series to take, by description. May be repeated.", "--series"),
]
Volume = Annotated[int | None, _option(_TABLE, "The volume to take from a 4D file.", "--volume", metavar="N")]
Segment = Annotated[
    str | None, _option(_TABLE, "The segment to take: a name, a number, each or union.", "--segment")
]
Spacing = Annotated[
    str | None,
    _option(_TABLE, "Pixel size in mm for files that carry none: 0.5 or x,y,z.", "--spacing", metavar="MM"),
]

Preset = Annotated[
    str | None,
    _option(
        _FEATURES, "standard (the default), native, parotid, melanoma or ibsi-...", "--preset", metavar="NAME"
    ),
]
Settings = Annotated[
    Path | None, _option(_FEATURES, "Our TOML, or a PyRadiomics YAML.", "--settings", metavar="FILE")
]
Features = Annotated[
    str | None, _option(_FEATURES, "Any of radiomics,outline,colour,embedding.", "--features", metavar="SETS")
]
Modality = Annotated[
    str | None,
    _option(_FEATURES, "What the scans are, where the files do not say: mr, ct, pet...", "--modality"),
]
Segmenter = Annotated[
    str | None, _option(_FEATURES, "For photographs with no mask: auto, pca-otsu or a file.", "--segmenter")
]

Models = Annotated[
    str | None,
    _option(_MODELS, "Any of auto,forest,logistic,mlp,cnn, or pairs such as outline:mlp.", "--models"),
]
Folds = Annotated[
    int | None, _option(_MODELS, "Outer folds. By default, 5.", "--folds", metavar="N", least=2)
]
Repeats = Annotated[
    int | None, _option(_MODELS, "Repeats of the cross-validation.", "--repeats", metavar="N", least=1)
]
Trials = Annotated[
    int | None, _option(_MODELS, "Settings that each search tries.", "--trials", metavar="N", least=1)
]
Epochs = Annotated[
    int | None, _option(_MODELS, "The most epochs of a net.", "--epochs", metavar="N", least=1)
]
CnnSize = Annotated[
    int | None,
    _option(_MODELS, "The longer side of the CNN's pictures.", "--cnn-size", metavar="N", least=16),
]
Seed = Annotated[int | None, _option(_MODELS, "The seed of all random choices.", "--seed", metavar="N")]
Search = Annotated[
    str | None, _option(_MODELS, "How the nets' trials are picked: random or bayesian.", "--search")
]
EmbeddingModel = Annotated[
    str | None,
    _option(_FEATURES, "The network for --features embedding.", "--embedding-model", metavar="NAME|FOLDER"),
]

Sensitivity = Annotated[
    float | None,
    _option(
        _REVIEW, "Set the threshold for this sensitivity, such as 0.95.", "--sensitivity", metavar="SHARE"
    ),
]
Coverage = Annotated[
    float | None,
    _option(_REVIEW, "The prediction sets' aim. By default, 0.9.", "--coverage", metavar="SHARE"),
]
Stability = Annotated[
    float | None,
    _option(_REVIEW, "Keep features with at least this ICC, such as 0.75.", "--stability", metavar="ICC"),
]
SecondMask = Annotated[
    str | None,
    _option(
        _REVIEW, "A second observer's masks for --stability, as a template.", "--second-mask", metavar="PATH"
    ),
]
Redundancy = Annotated[
    float | None,
    _option(_REVIEW, "Keep one of features correlated above this, such as 0.9.", "--redundancy", metavar="R"),
]
Combat = Annotated[
    bool | None, _option(_REVIEW, "Harmonise the sites with ComBat.", "--combat", metavar=FLAG)
]
CombatReference = Annotated[
    str | None,
    _option(_REVIEW, "The site that ComBat moves the others onto.", "--combat-reference", metavar="SITE"),
]
Checks = Annotated[
    bool | None,
    _option(
        _REVIEW, "Check confounders and importance. On by default.", "--checks/--no-checks", metavar=FLAG
    ),
]


COLUMNS = {"id": Id, "label": Label, "group": Group, "site": Site, "classes": Classes}
PATHS = {"image": ImagePath, "mask": MaskPath}
WITHIN_FILES = {"series": Series, "volume": Volume, "segment": Segment, "spacing": Spacing}
TABLE = {**COLUMNS, "clinical": Clinical, **PATHS, **WITHIN_FILES}
FEATURES = {
    "preset": Preset,
    "settings": Settings,
    "features": Features,
    "modality": Modality,
    "segmenter": Segmenter,
    "embedding_model": EmbeddingModel,
}
MODELS = {
    "models": Models,
    "folds": Folds,
    "repeats": Repeats,
    "trials": Trials,
    "search": Search,
    "epochs": Epochs,
    "cnn_size": CnnSize,
    "seed": Seed,
}
REVIEW = {
    "sensitivity": Sensitivity,
    "coverage": Coverage,
    "stability": Stability,
    "second_mask": SecondMask,
    "redundancy": Redundancy,
    "combat": Combat,
    "combat_reference": CombatReference,
    "checks": Checks,
}
WORKERS = {"jobs": Jobs, "scheduler": Scheduler}


def also(**options: Any) -> Callable[[Command], Command]:
    """Offer these options too, which the command receives as its `**options`."""

    def extend(command: Command) -> Command:
        *own, _ = signature(command, eval_str=True).parameters.values()
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in options.items()
        ]
        vars(command)["__signature__"] = Signature([*own, *added])
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return command

    return extend
