"""Segmenters against HAM10000's published masks, and `auto`'s CPU time against the paper's pipeline.

python benchmarks/segmentation.py            # all 1,942 photographs
python benchmarks/segmentation.py --altered  # also `auto` on altered copies
python benchmarks/segmentation.py --train    # also train a segmenter, which takes minutes
"""

import argparse
import os
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from common import DATA, ONE_THREAD, print_table, race

os.environ.update(ONE_THREAD)

import cv2
import numpy as np
import pandas as pd
from segmentation_altered import ALTERATIONS

import lesionlab as ll
from lesionlab.core.errors import InputError
from lesionlab.segmentation import pca_otsu
from lesionlab.segmentation.agreement import Agreement, compare_masks
from lesionlab.segmentation.segmenter import load_segmenter

HAM = DATA / "ham10000"
HEADINGS = ["Cases", "Mean Dice", "Under 0.5", "No mask", "Border, mean px", "Border, 95th px"]


def plain_opencv(rgb):
    """The paper's text, step by step."""
    height, width = rgb.shape[:2]
    region = np.zeros((height, width), np.uint8)
    cv2.ellipse(region, (width // 2, height // 2), (int(0.52 * width), int(0.67 * height)), 0, 0, 360, 1, -1)
    top_hat = cv2.morphologyEx(
        rgb[..., 0], cv2.MORPH_BLACKHAT, cv2.getStructuringElement(cv2.MORPH_CROSS, (9, 9))
    )
    blurred = cv2.GaussianBlur(top_hat, (3, 3), 0)
    # The floor keeps Otsu from marking plain skin, which would make inpainting, and so this peer, slower.
    hair = blurred > max(cv2.threshold(blurred, 0, 1, cv2.THRESH_OTSU)[0], 10)
    colours = cv2.inpaint(rgb, hair.view(np.uint8), 6, cv2.INPAINT_TELEA)[region > 0].astype(np.float32)
    mean, vectors = cv2.PCACompute(colours, None, maxComponents=1)
    scores = cv2.PCAProject(colours, mean, vectors) * np.sign(vectors.sum())
    channel = cv2.normalize(scores, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    region[region > 0] = cv2.threshold(channel, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1].ravel()
    _, labels, boxes, centres = cv2.connectedComponentsWithStats(region)
    middle = np.array([width, height]) / 2
    centrality = 1 - np.linalg.norm(centres[1:] - middle, axis=1) / np.linalg.norm(middle)
    best = 1 + np.argmax(0.35 * boxes[1:, 4] / boxes[1:, 4].max() + 0.65 * centrality)
    borders, _ = cv2.findContours((labels == best).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros_like(region), borders, -1, 1, -1)


def load(name):
    image = ll.read_image(HAM / "images" / f"{name}.jpg")
    return image, ll.read_mask(HAM / "masks" / f"{name}_segmentation.png", like=image).data[0]


def attempt(method, image):
    try:
        return load_segmenter(method)(image).mask.data[0]
    except InputError:
        return None


def score(method, image, drawn):
    made = attempt(method, image)
    return asdict(Agreement() if made is None else compare_masks(made, drawn))


def summary(scores):
    table = pd.DataFrame(scores)
    counts = [f"{(table.dice < 0.5).mean():.1%}", table.border_mean.isna().sum()]
    return [len(table), f"{table.dice.mean():.3f}", *counts, table.border_mean.mean(), table.border_95.mean()]


def accuracy(names):
    scores = {"pca-otsu": [], "auto": []}
    for image, drawn in map(load, names):
        for method, rows in scores.items():
            rows.append(score(method, image, drawn))
    print_table(["Segmenter", *HEADINGS], [[method, *summary(rows)] for method, rows in scores.items()])


def speed(names):
    images = [load(name)[0] for name in names]
    seconds = race(
        {
            "The paper's pipeline in plain OpenCV": lambda: [plain_opencv(image.data[0]) for image in images],
            "Our pca-otsu steps": lambda: [pca_otsu.segment(image.data[0]).confidence for image in images],
            "auto": lambda: [attempt("auto", image) is None for image in images],
        },
        rounds=2,
    )
    rows = [[name, 1000 * each / len(images), seconds["auto"] / each] for name, each in seconds.items()]
    print_table(["Segmenter", "CPU ms a photograph", "auto's share of that"], rows)


def altered(names):
    pairs = [(image.data[0], drawn) for image, drawn in map(load, names)]
    rows = []
    for name, alter in ALTERATIONS.items():
        copies = (alter(rgb, drawn) for rgb, drawn in pairs)
        rows.append([name, *summary([score("auto", ll.read_image(rgb), drawn) for rgb, drawn in copies])[:4]])
    print_table(["Alteration", *HEADINGS[:4]], rows)


def trained():
    templates = {"image": "images/{image_id}.jpg", "mask": "masks/{image_id}_segmentation.png"}
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        result = ll.train_segmenter(
            HAM / "metadata.csv", Path(folder, "net"), id="image_id", group="lesion_id", jobs=1, **templates
        )
    print(f"Trained on {result.trained_on} photographs in {time.process_time() - started:.0f} CPU s.\n")
    print_table(
        ["Segmenter", *HEADINGS],
        [[name, *summary(rows)] for name, rows in result.held_out.groupby("segmenter")],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--altered", action="store_true")
    parser.add_argument("--train", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    all_names = pd.read_csv(HAM / "metadata.csv")["image_id"]
    speed(all_names[::20])
    accuracy(all_names)
    if arguments.altered:
        altered(all_names[::10])
    if arguments.train:
        trained()
