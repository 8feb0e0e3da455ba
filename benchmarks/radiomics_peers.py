"""Setting up each peer in an environment of its own, and talking to it.

LESIONLAB_PEERS names their folder (default: benchmarks/.peers). Pictologics needs Python 3.12 or newer,
and PyRadiomics 3.0.1 needs 3.11 or older and a C compiler. LESIONLAB_NEW_PYTHON and LESIONLAB_OLD_PYTHON name
those interpreters where this one will not do.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from common import ONE_THREAD

PEERS = Path(os.environ.get("LESIONLAB_PEERS", Path(__file__).with_name(".peers")))
WORKER = Path(__file__).with_name("radiomics_worker.py")
ENVIRONMENT = {**os.environ, **ONE_THREAD, "PICTOLOGICS_NUM_THREADS": "1"}

_IS_NEW = sys.version_info >= (3, 12)
_NEW_PYTHON = os.environ.get("LESIONLAB_NEW_PYTHON", sys.executable if _IS_NEW else "python3.12")
_OLD_PYTHON = os.environ.get("LESIONLAB_OLD_PYTHON", "python3.11" if _IS_NEW else sys.executable)
_FLASH_NEEDS = "numpy h5py SimpleITK pykwalify PyWavelets scipy scikit-image scikit-learn trimesh"
_RECIPES = {
    "pictologics": (_NEW_PYTHON, ["pictologics==0.9.0"]),
    "pyradiomics": (
        _OLD_PYTHON,
        [
            "numpy<2 setuptools wheel scikit-image scipy<1.17 trimesh",
            "--no-build-isolation pyradiomics==3.0.1",
        ],
    ),
    "flash-radiomics": (sys.executable, [f"flash-radiomics==1.0.0 {_FLASH_NEEDS}"]),
}


def python_of(tool: str) -> str:
    if tool == "lesionlab":
        return sys.executable
    folder = PEERS / tool
    python = str(folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    if not (folder / "ready").exists():
        base, installs = _RECIPES[tool]
        print(f"Setting up {tool}, once. Pictologics then compiles for minutes.", file=sys.stderr)
        subprocess.run([base, "-m", "venv", folder], check=True)
        for packages in installs:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages.split()], check=True)
        (folder / "ready").touch()
    return python


class Worker:
    def __init__(self, tool: str, **environment: str) -> None:
        self._process = subprocess.Popen(
            [python_of(tool), "-W", "ignore", "-P", WORKER, tool],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=ENVIRONMENT | environment,
        )

    def ask(self, task: dict[str, Any]) -> dict[str, float]:
        print(json.dumps(task, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()
