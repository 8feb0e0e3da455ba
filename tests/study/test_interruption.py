"""Real processes, really killed."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.studies import command, feature_table, save, scan_cohort

import lesionlab as ll
from lesionlab.study.workers import run_tasks

OPTIONS = ("--models", "auto,logistic", "--repeats", "2")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return save(scan_cohort(folder, 40), folder / "cohort.csv")


@pytest.fixture(scope="module")
def unbroken(cohort):
    return ll.run(cohort, cohort.parent / "unbroken", models="auto,logistic", repeats=2, jobs=1).folder


def start(*arguments):
    line = [sys.executable, "-m", *map(str, arguments)]
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8")


def entries(folder):
    return sum(len(files) for _, _, files in os.walk(folder / "cache"))


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def same_predictions(first, second):
    return (first / "predictions.csv").read_bytes() == (second / "predictions.csv").read_bytes()


def test_a_run_killed_at_ten_random_moments_ends_as_an_unbroken_one(cohort, unbroken, tmp_path):
    # Moments are counted in files written, so that they fall within the work on any machine.
    moments = np.random.default_rng(0).choice(np.arange(1, entries(unbroken) + 15), 10, replace=False)
    for moment in np.sort(moments):
        process = start("lesionlab", "run", cohort, "-o", tmp_path, "-j", 1, *OPTIONS)
        wait_for(lambda: entries(tmp_path) >= moment, process)  # noqa: B023
        process.kill()
        process.communicate()
        assert process.returncode != 0
    assert command("run", cohort, "-o", tmp_path, *OPTIONS).returncode == 0
    assert same_predictions(unbroken, tmp_path)


def test_ctrl_c_gives_a_message_and_no_traceback(cohort, tmp_path):
    process = start("lesionlab", "run", cohort, "-o", tmp_path, "-j", 2, *OPTIONS)
    wait_for(lambda: entries(tmp_path) > 42, process)
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130
    assert "Finished work is kept" in errors
    assert "Traceback" not in errors


def test_a_dead_local_worker_gives_a_message():
    with pytest.raises(ll.InputError, match="worker was stopped"):
        list(run_tasks(os._exit, [1, 1], jobs=2, label=""))


def test_a_full_disk_gives_a_message_and_leaves_the_earlier_run_whole(tmp_path, monkeypatch, capsys):
    from lesionlab.cli import main

    table, out = save(feature_table(), tmp_path / "table.csv"), tmp_path / "out"
    before = ll.run(table, out).predictions()
    write_text = Path.write_text

    def full(path, *arguments, **options):
        if path.name.endswith("report.html"):
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write_text(path, *arguments, **options)

    monkeypatch.setattr(Path, "write_text", full)
    monkeypatch.setattr(main.gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(main.console, "install", lambda: None)
    monkeypatch.setattr(sys, "argv", ["lesionlab", "run", str(table), "-o", str(out), "--seed", "1"])
    with pytest.raises(SystemExit) as stop:
        main.main()
    assert stop.value.code == 2
    assert "Free some space" in capsys.readouterr().err
    assert ll.RunFolder(out).predictions().equals(before)


def test_a_dask_cluster_gives_the_same_results_also_when_a_worker_is_killed(cohort, unbroken, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        options = ("--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1")
        workers = [start("distributed.cli.dask_worker", address, *options) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            run = start("lesionlab", "run", cohort, "-o", tmp_path, "--scheduler", address, *OPTIONS)
            wait_for(lambda: entries(tmp_path) > 43, run)
            assert all("numba" in str(psutil.Process(worker.pid).memory_maps()) for worker in workers)
            workers[0].kill()
            errors = run.communicate(timeout=240)[1]
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
    assert run.returncode == 0, errors
    assert same_predictions(unbroken, tmp_path)
