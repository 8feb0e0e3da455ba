"""How far a model's probabilities and prediction sets can be trusted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lesionlab.evaluation.comparison import BASELINE
from lesionlab.evaluation.scores import Predictions, Scores
from lesionlab.evaluation.uncertainty import calibration_summary, has_probabilities
from lesionlab.report.page import Block, Chart, Section, Table
from lesionlab.report.style import GREY, colour, panel_size, panels
from lesionlab.stats.calibration import net_benefit, reliability_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def uncertainty_section(scores: Mapping[str, Scores], positive: str, extra: list[Block]) -> Section:
    models = {name: each.cases.predictions for name, each in scores.items() if name != BASELINE}
    models = {name: each for name, each in models.items() if has_probabilities(each)}
    if not models:
        return Section("Uncertainty", extra)
    classes = next(iter(models.values())).classes
    shown = (positive,) if len(classes) == 2 else classes
    caption = (
        "Calibration: of the cases given a probability, how many were of that class. On the dotted line, "
        "probabilities can be taken at face value. Larger dots hold more cases. The decision curve shows "
        f"the gain from acting on '{positive}' above each probability, in true cases found per case after "
        "weighing the false alarms. It holds only where the classes are as common as in this cohort."
    )
    size = panel_size(len(shown) + 1, 4, (2.6, 2.8) if len(shown) > 1 else (3.6, 3.4))
    chart = Chart("calibration", caption, partial(_draw, models, shown, positive), size)
    caption = (
        "A slope of 1 and an intercept of 0 are ideal; a slope under 1 means overconfidence. The Brier "
        "score is the squared error of the probabilities, and the ECE the mean gap between confidence and "
        "accuracy."
    )
    return Section(
        "Uncertainty", [chart, Table("calibration", caption, pd.DataFrame(_rows(models, shown))), *extra]
    )


def _rows(models: Mapping[str, Predictions], shown: tuple[str, ...]) -> Iterator[dict[str, object]]:
    for name, predictions in models.items():
        summary = calibration_summary(predictions)
        for label in shown:
            own = summary["by_class"][label]
            yield {
                "Model": name,
                "Class": label,
                "Slope": f"none: {own['reason']}" if own["reason"] else own["slope"],
                "Intercept": own["intercept"],
                "Brier score": summary["brier"],
                "Brier of class shares": summary["brier_of_shares"],
                "ECE": summary["ece"],
            }


def set_table(
    summaries: Mapping[str, Mapping[str, Any]], coverage: float, too_small: Mapping[str, str]
) -> Table:
    rows = [
        (
            name,
            label,
            f"{covered:.1%}",
            f"{summary['size'][label]:.2f}",
            too_small.get(label, f"{coverage:.0%}"),
        )
        for name, summary in summaries.items()
        for label, covered in summary["coverage"].items()
    ]
    caption = (
        "A prediction set lists every class that the model cannot rule out. It is built to hold the true "
        f"class for {coverage:.0%} of each class's cases on average, among cases like the training ones."
    )
    columns = ["Model", "True class", "Set held it", "Classes in a set", "Aim"]
    return Table("prediction_sets", caption, pd.DataFrame(rows, columns=columns))


def _draw(models: Mapping[str, Predictions], shown: tuple[str, ...], positive: str, figure: Figure) -> None:
    *calibrations, decisions = panels(figure, len(shown) + 1, 4)
    for axes, label in zip(calibrations, shown, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
        for number, predictions in enumerate(models.values()):
            is_event, chances = _one_class(predictions, label)
            said, found, counts = reliability_curve(is_event, chances, 10 if len(chances) >= 500 else 5)
            axes.plot(said, found, color=colour(number), linewidth=1)
            axes.scatter(said, found, 8 + 70 * np.sqrt(counts / counts.sum()), color=colour(number))
        axes.set(
            xlim=(-0.04, 1.04),
            ylim=(-0.04, 1.04),
            title=label,
            xlabel="Probability given",
            ylabel="Share found",
        )
    _draw_decisions(models, positive, decisions)


def _draw_decisions(models: Mapping[str, Predictions], positive: str, axes: Axes) -> None:
    thresholds, lines = np.linspace(0.01, 0.9, 90), []
    for number, predictions in enumerate(models.values()):
        is_event, chances = _one_class(predictions, positive)
        lines += axes.plot(thresholds, net_benefit(is_event, chances, thresholds), color=colour(number))
    lines += axes.plot(thresholds, net_benefit(is_event, chances + 1, thresholds), color=GREY, linestyle="--")
    lines.append(axes.axhline(0, color="black", linewidth=0.8))
    top = max(is_event.mean(), 0.01)
    axes.set(ylim=(-0.1 * top, 1.08 * top), title="Decision curve", xlabel="Threshold", ylabel="Net benefit")
    axes.legend(lines, [*models, "act on all", "act on none"], loc="best")


def _one_class(predictions: Predictions, label: str) -> tuple[np.ndarray, np.ndarray]:
    assert predictions.probabilities is not None
    column = predictions.classes.index(label)
    return predictions.truth == column, predictions.probabilities[:, column]
