"""Melanoma against nevus on HAM10000 with `run`'s defaults, and lesions kept together.

python benchmarks/outlines_auc.py                # the 7,818 masks alone
python benchmarks/outlines_auc.py --photographs  # also the 1,942 photographs, which takes minutes
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, print_table

import lesionlab as ll
from lesionlab.stats.metrics import auc

HAM = DATA / "ham10000"
ROLES = {"id": "image_id", "label": "dx", "group": "lesion_id", "site": "dataset"}
IMAGE, MASK = "images/{image_id}.jpg", "masks/{image_id}_segmentation.png"
# This source gave almost only nevi, so a model can score by telling its pictures from the others.
LOPSIDED = "vidir_molemax"


def held_out(source, out, jobs, **options):
    ll.run(source, out=out, jobs=jobs, **options)
    predictions = pd.read_csv(out / "predictions.csv").query("model == 'auto'").set_index("id")
    return predictions.join(pd.read_csv(out / "features.csv", usecols=["id", "site"], index_col="id"))


def melanoma_auc(predictions):
    return auc((predictions["label"] == "mel").to_numpy(), predictions["p_mel"].to_numpy())


def row(name, predictions):
    others = predictions[predictions["site"] != LOPSIDED]
    return [name, len(predictions), f"{melanoma_auc(predictions):.3f}", f"{melanoma_auc(others):.3f}"]


def gain(first, second):
    """The difference in AUC, with a 95% interval from a paired bootstrap over lesions."""
    second, random = second.loc[first.index], np.random.default_rng(0)
    lesions = list(first.groupby("group").indices.values())
    draws = [
        np.concatenate([lesions[n] for n in random.integers(len(lesions), size=len(lesions))])
        for _ in range(1000)
    ]
    low, high = np.percentile(
        [melanoma_auc(first.iloc[rows]) - melanoma_auc(second.iloc[rows]) for rows in draws], [2.5, 97.5]
    )
    return f"{melanoma_auc(first) - melanoma_auc(second):+.4f} ({low:+.4f} to {high:+.4f})"


def photographs(folder, jobs):
    full = held_out(HAM / "metadata.csv", folder / "drawn", jobs, image=IMAGE, mask=MASK, **ROLES)
    features = pd.read_csv(folder / "drawn" / "features.csv")

    def keeping(name, pattern):
        features.filter(regex=f"^(id|label|group|site)$|{pattern}").to_csv(
            folder / f"{name}.csv", index=False
        )
        return held_out(folder / f"{name}.csv", folder / name, jobs)

    no_curves = keeping("no-curves", "^(?!colour_curve_)")
    print(f"The colour curves add {gain(full, no_curves)} to the other default features.\n")
    return [
        row("Photographs, published masks", full),
        row("The same, without the colour curves", no_curves),
        row("Outline alone", keeping("outline", "^outline_")),
        row("Outline and colour curves", keeping("curves", "^(outline|colour_curve)_")),
        row(
            "Photographs, masks by `auto`",
            held_out(HAM / "metadata.csv", folder / "made", jobs, image=IMAGE, **ROLES),
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photographs", action="store_true")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        masks = held_out(
            HAM / "metadata_masks.csv", Path(scratch, "masks"), arguments.jobs, mask=MASK, **ROLES
        )
        rows = [row("Masks alone", masks)]
        if arguments.photographs:
            rows += photographs(Path(scratch), arguments.jobs)
    print_table(["Inputs", "Cases", "AUC", f"AUC on the cases not from {LOPSIDED}"], rows)
