"""Our numbers against PyRadiomics 3.0.1's, for its example parameter files and for files that use the rest.

python benchmarks/radiomics_agreement.py [PARAMS.yaml IMAGE MASK]
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import DATA, print_table
from radiomics_peers import Worker

import lesionlab as ll
from lesionlab.core.images import Grid
from lesionlab.io.write_images import write_image

FROM_THE_MESH = ("Mesh", "Surface", "Sphericity", "Compactness", "Spherical")
EXAMPLES = DATA / "pyradiomics" / "settings"
BRAIN = DATA / "pyradiomics/brain1_image.nrrd", DATA / "pyradiomics/brain1_label.nrrd"
BREAST = DATA / "pyradiomics/breast1_image.nrrd", DATA / "pyradiomics/breast1_label.nrrd"
CT = DATA / "ibsi1/ct/image.nii.gz", DATA / "ibsi1/ct/mask.nii.gz"
GLIOMA = DATA / "glioma-mri/TCGA_CS_4941/flair.nii.gz", DATA / "glioma-mri/TCGA_CS_4941/mask.nii.gz"

POINTWISE = {
    name: {} for name in ("Original", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
}
OTHERS = {
    "image types": {"imageType": POINTWISE | {"LBP2D": {"binWidth": 1}}, "setting": {"preCrop": True}},
    "LBP 3D": {"imageType": {"LBP3D": {"binWidth": 0.1}}, "setting": {"preCrop": True}},
    "resampled": {
        "imageType": {"Original": {}, "LoG": {"sigma": [2, 3.5]}, "Wavelet": {"wavelet": "db2", "level": 2}},
        "setting": {"resampledPixelSpacing": [2, 2, 2], "binCount": 32},
    },
    "normalised": {
        "imageType": POINTWISE,
        "setting": {"normalize": True, "normalizeScale": 50, "removeOutliers": 2.5, "binWidth": 7}
        | {"resampledPixelSpacing": [1.7, 1.7, 0], "interpolator": "sitkLinear", "voxelArrayShift": 150},
    },
    "weighted": {
        "setting": {"distances": [1, 2], "weightingNorm": "euclidean", "symmetricalGLCM": False, "gldm_a": 1}
        | {"resegmentRange": [-1.5, 2], "resegmentMode": "sigma", "resegmentShape": True, "binWidth": 20}
    },
    "coronal": {
        "imageType": {"Original": {}, "Wavelet": {"wavelet": "haar", "start_level": 1}},
        "featureClass": {
            name: [] for name in ("shape", "firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")
        },
        "setting": {
            "force2D": True,
            "force2Ddimension": 1,
            "resegmentRange": [0.1],
            "resegmentMode": "relative",
        },
    },
}


def largest_slice(case: tuple[Path, Path], folder: Path, as_picture: bool = False) -> tuple[Path, Path]:
    image = ll.read_image(case[0])
    mask = ll.read_mask(case[1], like=image).data
    chosen = mask.sum(axis=(1, 2)).argmax()
    if as_picture:
        grid = Grid.regular((1, *mask.shape[1:]))
        write_image(image.data[chosen, None], grid, folder / "picture.png")
        write_image(mask[chosen, None].astype(np.uint8), grid, folder / "picture_mask.png")
        return folder / "picture.png", folder / "picture_mask.png"
    path = folder / f"slice_{case[1].name}"
    write_image(mask & (np.arange(len(mask)) == chosen)[:, None, None], image.grid, path)
    return case[0], path


def comparisons(folder: Path) -> Iterator[tuple[Path, Path, Path]]:
    for file in sorted(EXAMPLES.glob("*.yaml")):
        for case in (BRAIN, BREAST):
            yield file, *(largest_slice(case, folder) if "2D" in file.name else case)
    for name, parameters in OTHERS.items():
        file = folder / f"{name}.json"
        file.write_text(json.dumps(parameters), encoding="utf-8")
        yield from ((file, *case) for case in (BRAIN, GLIOMA))
    yield folder / "resampled.json", *CT
    yield folder / "resampled.json", *largest_slice(BRAIN, folder)
    yield folder / "image types.json", *largest_slice(GLIOMA, folder, as_picture=True)


def compare(peer: Worker, file: Path, image: Path, mask: Path) -> list[object]:
    theirs = peer.ask({"work": "values", "parameters": file, "image": image, "mask": mask})
    ours = ll.measure(image, mask, settings=file)
    # Both tools leave rounding noise where the true value is zero.
    errors = {
        name: 0.0 if abs(ours[name] - value) < 1e-12 else abs(ours[name] - value) / abs(value)
        for name, value in theirs.items()
        if name in ours and not (np.isnan(value) and np.isnan(ours[name]))
    }
    mesh = [errors.pop(name) for name in list(errors) if any(word in name for word in FROM_THE_MESH)]
    for name in [name for name, error in errors.items() if not error <= 1e-6][:5]:
        print(f"{file.name}, {image.name}, {name}: {ours[name]} against {theirs[name]}", file=sys.stderr)
    same_columns = "yes" if list(theirs) == list(ours.index) else "no"
    return [
        file.stem,
        mask.name,
        len(theirs),
        same_columns,
        np.max([0.0, *errors.values()]),
        np.max([0.0, *mesh]),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Worker("pyradiomics") as pyradiomics:
        wanted = [tuple(map(Path, sys.argv[1:]))] if sys.argv[1:] else comparisons(Path(scratch))
        rows = [compare(pyradiomics, *each) for each in wanted]
    headings = ["File", "Mask", "Features", "Same columns", "Largest relative error", "Of the mesh"]
    print_table(headings, rows)
