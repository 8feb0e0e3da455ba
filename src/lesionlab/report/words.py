"""How metrics and their figures are spelt on every page."""

from __future__ import annotations

import math

METRIC_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f1_weighted": "F1",
    "f1": "F1",
    "ppv": "PPV",
    "npv": "NPV",
}


def in_sentence(metric: str) -> str:
    return "AUC" if metric == "auc" else METRIC_NAMES[metric].lower()


def figure(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.3f}"


def signed(value: float) -> str:
    """A value that would round to zero gets more digits, since its side of zero can be the verdict."""
    digits = 5 if 5e-6 <= abs(value) < 5e-4 else 3
    return "–" if math.isnan(value) else f"{round(value, digits) + 0.0:+.{digits}f}".replace("-", "−")
