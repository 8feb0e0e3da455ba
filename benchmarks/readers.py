"""The reader study: 30 simulated readers on loopback while the server is killed, and the analysis's speed.

    python benchmarks/readers.py

The scans are synthetic: two sequences of 24 slices, 512 pixels a side. The simulated readers run on the
server's machine and share its cores, and their time to receive a response counts in each latency.
"""

from __future__ import annotations

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA, print_table, race

from lesionlab.study.reader_analysis import analyse_reads

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.reader_load import read_through_a_crash
from support.reader_studies import held_out, make_study, write_scans

READERS, CASES, SLICES_A_READ = 30, 8, 5
# Mean seconds between one reader's requests. Even the paced readers answer far faster than people do.
PACES = {"Paced": 0.25, "No pauses": 0.0}


def milliseconds(seconds: list[float]) -> str:
    return " / ".join(f"{1000 * value:.1f}" for value in np.percentile(seconds, (50, 95)))


def serving(folder: Path) -> None:
    source = held_out(write_scans(folder / "scans", CASES, shape=(24, 512, 512)))
    rows = []
    for name, pause in PACES.items():
        study = make_study(source, folder / name, str(READERS), cases=CASES).folder
        record = read_through_a_crash(study, slices_a_read=SLICES_A_READ, pause=pause)
        lost = (record.acknowledged_before_kill - record.stored_at_kill) | (
            set(record.acknowledged) - set(record.stored)
        )
        counts = len(record.acknowledged_before_kill), len(record.acknowledged), len(record.stored), len(lost)
        rows.append((name, *counts, milliseconds(record.slice_seconds), milliseconds(record.answer_seconds)))
    headings = ["Readers", "Acknowledged at the kill", "In all", "Stored", "Lost"]
    print_table([*headings, "Slice, ms (median / 95%)", "Answer, ms (median / 95%)"], rows)


def analysis() -> None:
    names = ("vandyke", "franken", "zanca", "kundel")
    jobs = {name: partial(analyse_reads, DATA / "readers" / f"{name}.csv") for name in names}
    seconds = race(jobs, rounds=3)
    rows = []
    for name, job in jobs.items():
        test = job().results["mrmc"]["auc"]
        df = f"{test['df1']}, {test['df2']:.2f}"
        rows.append((name, f"{test['F']:.2f}", df, f"{test['p']:.4f}", 1000 * seconds[name]))
    print_table(["Study", "F", "df", "p", "CPU ms, from the file to all results"], rows)


if __name__ == "__main__":
    analysis()
    with tempfile.TemporaryDirectory() as temporary:
        serving(Path(temporary))
