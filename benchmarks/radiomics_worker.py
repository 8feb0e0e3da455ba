"""One extractor in its own process and environment. It reads a task a line, and answers with its timing.

Every tool measures shape, first order, GLCM, GLRLM, GLSZM, NGTDM and GLDM, with 64 bins.
"""

from __future__ import annotations

import json
import logging
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

Task = dict[str, Any]
Work = Callable[[], int]

WAVELET, SIGMAS = "coif1", (2.0, 4.0)
BANDS = ("LLL", "LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH")


def lesionlab(task: Task) -> Work:
    import lesionlab as ll

    image = ll.read_image(task["image"])
    mask = ll.read_mask(task["mask"], like=image)
    if task["work"] == "maps":
        from lesionlab.study.maps import map_features

        return lambda: len(map_features(image, mask, features=task["feature"][0]).names)
    changes = {
        "plain": {},
        "no shape": {"families": ["firstorder", "glcm", "glrlm", "glszm", "ngtdm", "gldm"]},
        "resampled": {"resampling": {"spacing": [1, 1, 1]}},
        "filtered": {
            "filters": [
                {"kind": "wavelet", "wavelet": WAVELET},
                *({"kind": "log", "sigma": s} for s in SIGMAS),
            ]
        },
    }[task["work"]]
    settings = {"features": {"radiomics": changes}} if changes else None
    return lambda: int(ll.measure(image, mask, preset="native", settings=settings).count())


def _pictologics_pipeline(work: str) -> tuple[Any, list[str]]:
    from pictologics import RadiomicsPipeline

    def steps(first: list[Task], with_shape: bool) -> list[Task]:
        families = ["morphology"] * with_shape + ["intensity", "glcm", "glrlm", "glszm", "ngtdm", "ngldm"]
        binning = {"step": "discretise", "params": {"method": "FBN", "n_bins": 64}}
        return [*first, binning, {"step": "extract_features", "params": {"families": families}}]

    resample = {"step": "resample", "params": {"new_spacing": (1.0, 1.0, 1.0), "interpolation": "linear"}}
    resample["params"] |= {"mask_interpolation": "linear"}
    configurations = {"original": steps([resample] * (work == "resampled"), work != "no shape")}
    if work == "filtered":
        filters = [
            {"type": "wavelet", "wavelet": WAVELET, "level": 1, "decomposition": band} for band in BANDS
        ]
        for number, params in enumerate(filters + [{"type": "log", "sigma_mm": sigma} for sigma in SIGMAS]):
            configurations[f"filter{number}"] = steps([{"step": "filter", "params": params}], False)
    pipeline = RadiomicsPipeline(load_standard=False)
    for name, configuration in configurations.items():
        pipeline.add_config(name, configuration)
    return pipeline, list(configurations)


def pictologics(task: Task) -> Work:
    from pictologics import load_image

    pipeline, names = _pictologics_pipeline(task["work"])
    image = load_image(task["image"])
    mask = load_image(task["mask"], reference_image=image, stored_type=True)
    return lambda: sum(
        int(series.count()) for series in pipeline.run(image, mask, config_names=names).values()
    )


@cache
def _plain_pipeline() -> tuple[Any, list[str]]:
    return _pictologics_pipeline("plain")


def _pictologics_case(image: str, mask: str) -> Any:
    pipeline, names = _plain_pipeline()
    return pipeline.run(image, mask, config_names=names)["original"]


def pictologics_cohort(table: str, out: str) -> None:
    """From files to a table. Two plain workers are quicker than its own batch runner, which keeps logs."""
    import pandas as pd

    cases = pd.read_csv(table)
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(_pictologics_case, cases["image"], cases["mask"], chunksize=4))
    pd.DataFrame(rows, cases["id"]).to_csv(Path(out, "all.csv"))


def _itk_images(task: Task) -> list[Any]:
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    return [sitk.ReadImage(task["image"]), sitk.ReadImage(task["mask"])]


def _pyradiomics_extractor(parameters: Task | str) -> Any:
    import radiomics.featureextractor

    radiomics.setVerbosity(50)
    return radiomics.featureextractor.RadiomicsFeatureExtractor(parameters)


def pyradiomics(task: Task) -> Work:
    extractor = _pyradiomics_extractor({"setting": {"binCount": 64, "additionalInfo": False}})
    images = _itk_images(task)
    return lambda: len(extractor.execute(*images))


def pyradiomics_values(task: Task) -> dict[str, float]:
    values = _pyradiomics_extractor(task["parameters"]).execute(task["image"], task["mask"])
    return {name: float(value) for name, value in values.items() if not name.startswith("diagnostics_")}


def flash_radiomics(task: Task) -> Work:
    from flash_radiomics import RadiomicsFeatureExtractor

    logging.disable(logging.WARNING)
    parameters = {
        "setting": {"binCount": 64, "additionalInfo": False},
        "voxelSetting": {"kernelRadius": 1},
        "spatialFeatureClass": {"glcm": task["feature"][1]},
    }
    extractor, images = RadiomicsFeatureExtractor(parameters, backend="cpu", num_threads=1), _itk_images(task)
    out = str(Path(task["image"]).with_name("maps.h5"))
    return lambda: len(extractor.execute(*images, output_hdf5_path=out))


def peak_megabytes() -> float:
    """Linux only. The usual `ru_maxrss` would include the parent's memory from before this program began."""
    status = Path("/proc/self/status")
    lines = status.read_text(encoding="ascii").splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), float("nan"))


def serve(prepare: Callable[[Task], Work]) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    current, work = None, None
    for line in sys.stdin:
        task = json.loads(line)
        if task["work"] == "values":
            answer = pyradiomics_values(task)
        else:
            if work is None or line != current:
                current, work = line, prepare(task)
            started = time.process_time()
            features = work()
            answer = {
                "seconds": time.process_time() - started,
                "features": features,
                "peak": peak_megabytes(),
            }
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "pictologics-cohort":
        pictologics_cohort(*sys.argv[2:])
    else:
        tools = (lesionlab, pictologics, pyradiomics, flash_radiomics)
        serve(next(tool for tool in tools if tool.__name__ == sys.argv[1].replace("-", "_")))
