"""The features as models see them, for a report's tables and box plots."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from lesionlab.core.dataset import Dataset
from lesionlab.models.encoding import TableEncoder
from lesionlab.models.pipeline import Model, TableInput
from lesionlab.models.selection import f_statistics


def model_features(dataset: Dataset, model: Model | None = None) -> pd.DataFrame:
    """Numeric columns in their own units, named as in `FoldResult.selected`.

    Text columns become indicators. With `model`, outlines are aligned as that model aligns them.
    """
    if model is not None and isinstance(model.input, TableInput):
        return pd.DataFrame(model.input.read(dataset), columns=model.input.names)
    encoder = TableEncoder()
    return pd.DataFrame(encoder.fit_transform(dataset.table), columns=encoder.names_)


def f_test(dataset: Dataset, y: np.ndarray, model: Model | None = None) -> pd.DataFrame:
    """`F` and `p` of a one-way ANOVA for each of `model_features`.

    A patient's cases are not independent evidence, so those of one group and class count once, by their
    mean. The p-values are not corrected for the number of features.
    """
    means = model_features(dataset, model).groupby([np.asarray(y), dataset.groups]).mean()
    labels = means.index.get_level_values(0).to_numpy()
    ratio, df_between, df_within = f_statistics(means.to_numpy(), labels)
    return pd.DataFrame({"F": ratio, "p": fdtrc(df_between, df_within, ratio)}, index=means.columns)
