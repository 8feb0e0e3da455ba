"""Opens what `run` or `score` wrote."""

from __future__ import annotations

import html
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lesionlab.core.cohort import Case, Cohort
from lesionlab.core.errors import Finding, InputError, suggest
from lesionlab.core.images import Source
from lesionlab.study.output import read_json
from lesionlab.study.run_record import RECORD, read_record

if TYPE_CHECKING:
    import pandas as pd

    from lesionlab.evaluation.explanation import Reference
    from lesionlab.models.pipeline import Model
    from lesionlab.study.settings import StudySettings

SEGMENTER = "models/segmenter.safetensors"


class Results:
    """What `run` or `score` found. In a notebook it shows its report."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of results.json."""
        return read_json(self.folder / "results.json")

    def __getitem__(self, key: str) -> Any:
        return self.results[key]

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """Each model's metrics, as in `results.models["auto"]["auc"]`."""
        return self.results["models"]

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        from lesionlab.study.output import read_findings

        return read_findings(self.folder / "findings.csv")

    def __repr__(self) -> str:
        width = max(map(len, [*self.models, "model"]))
        lines = [f"{'model':{width}}  {'AUC (95% CI)':20}  accuracy  balanced accuracy"]
        for name, metrics in self.models.items():
            auc = "-" if metrics["auc"] is None else f"{metrics['auc']:.3f}"
            auc += " ({:.3f}-{:.3f})".format(*metrics["auc_ci"]) if metrics["auc_ci"] else ""
            lines.append(
                f"{name:{width}}  {auc:20}  {metrics['accuracy']:<8.3f}  {metrics['balanced_accuracy']:.3f}"
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 800px; border: 0"></iframe>'


class RunFolder(Results):
    """A finished run."""

    def __init__(self, folder: str | Path) -> None:
        super().__init__(folder)
        record = read_record(self.folder)
        if record is None:
            fix = "Give the folder that `lesionlab run` wrote, the one named after -o."
            raise InputError("This is not a run folder.", fix, self.folder, "not-a-run")
        if not record.get("finished"):
            fix = "Give the same `lesionlab run` command again, and it will go on where it stopped."
            raise InputError("This run did not finish.", fix, self.folder, "unfinished-run")
        self.record = record
        self.classes: tuple[str, ...] = tuple(record["classes"])
        self.positive: str = record["positive"]
        self.model_names: tuple[str, ...] = tuple(record["models"])

    @cached_property
    def settings(self) -> StudySettings:
        """As the models were trained.

        People edit study.toml for their next run, so only paths come from it.
        """
        from lesionlab.study.configure import configure
        from lesionlab.study.settings import StudySettings

        stored = StudySettings.parse(self.record["settings"], self.folder / RECORD)
        if not (self.folder / "study.toml").is_file():
            return stored
        live = configure({"settings": self.folder / "study.toml"})
        plans = {
            name: live.of(name) if live.of(name).without_paths() == plan else plan
            for name, plan in stored.plans.items()
        }
        table = stored.table.model_copy(update={"image": live.table.image, "mask": live.table.mask})
        return stored.with_plans(plans).model_copy(update={"cohort": live.cohort, "table": table})

    def model_name(self, name: str | None) -> str:
        """`name` if the run has it; by default the model that was named first."""
        if name is not None and name not in self.model_names:
            raise InputError(f"This run has no model '{name}'.", suggest(name, self.model_names), self.folder)
        return name or self.model_names[0]

    def model(self, name: str | None = None) -> Model:
        return self._load(self.record["models"][self.model_name(name)]["file"])

    def reference(self, name: str) -> Reference | None:
        from lesionlab.evaluation.explanation import Reference

        file = self.record["models"][name]["reference"]
        return Reference(**self._load(file)) if file else None

    def _load(self, file: str) -> Any:
        from lesionlab.models.store import load_model

        return load_model(self.folder / "models" / Path(file).name)

    def predictions(self) -> pd.DataFrame:
        """The held-out predictions."""
        from lesionlab.io.numbers import to_numbers
        from lesionlab.io.tables import read_table

        frame = read_table(self.folder / "predictions.csv", expect=("id", "model", "predicted"))
        numbers = {name: to_numbers(frame[name]) for name in frame if name.startswith("p_")}
        return frame.assign(**numbers).astype({"repeat": int, "fold": int})

    def cohort(self, table: str | Path | None = None) -> Cohort:
        """The run's table, or `table` in its place, read again with the masks that the run made."""
        from lesionlab.io.cohort import read_cohort

        table = table or self.settings.cohort
        if table is None:
            problem = "This run was given its table in Python, so it does not know where its images are."
            raise InputError(problem, "Save the table as a file, and run that.", self.folder)
        cohort = read_cohort(table, self.settings.table)
        return replace(cohort, cases=tuple(map(self._with_made_masks, cohort.cases)))

    def _with_made_masks(self, case: Case) -> Case:
        from lesionlab.study.photos_masks import MaskJob

        masks = dict(case.masks)
        for sequence in case.images:
            made = MaskJob(case, sequence, self.folder / "masks", method="").path
            if made.exists() and not (sequence in masks and masks[sequence].path.exists()):
                masks[sequence] = Source(made)
        return replace(case, masks=masks)
