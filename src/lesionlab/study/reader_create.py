"""The `readers create` job: a reader study from a finished run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from lesionlab.core.errors import InputError
from lesionlab.readers.roster import Roster, read_roster
from lesionlab.readers.settings import ReaderStudySettings
from lesionlab.study.reader_build import CreatedStudy, HeldOut, build_study

DEFAULT_READERS = 5


def create_reader_study(
    run: str | Path,
    out: str | Path,
    *,
    cohort: str | Path | None = None,
    readers: Roster = None,
    trainees: Roster = None,
    model: str | None = None,
    cases: int | None = None,
    teaching_cases: int | None = None,
    balanced: bool = False,
    design: str = "sequential",
    washout_days: float = 28,
    show_probabilities: bool = False,
    show_sets: bool = False,
    fixed_display: bool = False,
    windows: Sequence[str] = (),
    zoom: float = 1,
    marker: str = "box",
    title: str = "Reader study",
    instructions: str = "",
    class_names: Mapping[str, str] | None = None,
    seed: int = 0,
) -> CreatedStudy:
    """Sample a run's held-out cases, and write a folder that holds all that the study needs.

    `readers` and `trainees` are each `"Ana:senior,Ben:junior"`, a count or a table. `windows` are
    `"level/width"` or `"sequence=level/width"`. `cohort` is the table that names the images, for a run that
    was made from features or whose table has moved.
    """
    from lesionlab.study.run_folder import RunFolder

    folder = RunFolder(Path(run))
    model = folder.model_name(model)
    display = {"fixed": fixed_display, "windows": dict(map(_parse_window, windows)), "zoom": zoom}
    settings = ReaderStudySettings.parse(
        {
            "title": title,
            "instructions": instructions,
            "class_names": class_names or {},
            "model": model,
            "cases": cases,
            "teaching_cases": teaching_cases,
            "balanced": balanced,
            "design": design,
            "washout_days": washout_days,
            "show_probabilities": show_probabilities,
            "show_sets": show_sets,
            "display": display | {"marker": marker},
            "seed": seed,
        }
    )
    readers = DEFAULT_READERS if readers is None and trainees is None else readers
    people = [*read_roster(readers, "study"), *read_roster(trainees, "teaching")]
    predictions = folder.predictions()
    # Of several repeats the first is shown: a mean of them would be an answer that no fitted model gave.
    predictions = predictions[predictions["model"] == model].sort_values("repeat", kind="stable")
    source = HeldOut(
        folder.cohort(cohort),
        predictions.drop_duplicates("id"),
        folder.classes,
        folder.positive,
        {name: plan.radiomics.modality for name, plan in folder.settings.plans.items()},
    )
    return build_study(source, people, settings, Path(out))


def _parse_window(text: str) -> tuple[str, tuple[float, float]]:
    sequence, _, numbers = text.rpartition("=")
    try:
        level, width = map(float, numbers.split("/"))
    except ValueError:
        fix = "Write level/width, such as 40/400, or for one sequence t2=300/600."
        raise InputError(f"'{text}' is not a window.", fix) from None
    return sequence.strip(), (level, width)
