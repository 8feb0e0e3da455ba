"""Simulated readers who work through a served study while its server is killed and started again."""

import gzip
import http.client
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from support.reader_studies import served

from lesionlab.readers.store import Store


@dataclass
class Record:
    """What the readers saw. Answers are (reader, step, stage, answer, confidence)."""

    acknowledged: list = field(default_factory=list)
    slice_seconds: list = field(default_factory=list)
    answer_seconds: list = field(default_factory=list)
    failed_requests: int = 0
    acknowledged_before_kill: set = field(default_factory=set)
    stored_at_kill: set = field(default_factory=set)
    stored: list = field(default_factory=list)


def stored_answers(study):
    with Store.open(study) as store:
        columns = ("reader", "step", "stage", "answer", "confidence")
        return [tuple(row[column] for column in columns) for row in store.answer_rows("study")]


def read_through_a_crash(study, *, slices_a_read=1, pause=0.0, time_limit=120):
    """Each reader has a thread. The server is killed once half of all answers have been acknowledged."""
    with Store.open(study) as store:
        readers = store.readers()
        half = sum(store.step_count(reader) for reader in readers)
    record, halfway, deadline = Record(), threading.Event(), time.monotonic() + time_limit

    def work(reader, port):
        for _ in _read(reader, _Client(port, reader.token, record, deadline), record, slices_a_read, pause):
            if len(record.acknowledged) >= half:
                halfway.set()

    with ThreadPoolExecutor(len(readers)) as pool:
        with served(study) as (process, address):
            port = int(address.rpartition(":")[2])
            jobs = [pool.submit(work, reader, port) for reader in readers]
            halfway.wait(time_limit)
            process.kill()
            process.wait()
        record.acknowledged_before_kill = set(record.acknowledged)
        record.stored_at_kill = set(stored_answers(study))
        with served(study, port):
            for job in jobs:
                job.result()
    record.stored = stored_answers(study)
    return record


def _read(reader, client, record, slices_a_read, pause):
    rng = random.Random(reader.id)
    screen = json.loads(client.request("screen"))
    while screen["kind"] != "finished":
        step, stage = screen["step"], screen["kind"]
        for _ in range(slices_a_read):
            time.sleep(rng.uniform(0, 2 * pause))
            number = rng.randrange(screen["views"][0]["shape"][0])
            gzip.decompress(
                client.request(f"steps/{step}/views/0/slices/{number}", times=record.slice_seconds)
            )
        answer = {"answer": rng.choice(screen["study"]["classes"]), "confidence": rng.randint(1, 5)}
        sent = json.dumps({"step": step, "stage": stage, "seconds": 1, **answer})
        screen = json.loads(client.request("answers", sent, record.answer_seconds))
        record.acknowledged.append((reader.id, step, stage, *answer.values()))
        yield


class _Client:
    """Sends a request again until it is answered, as the viewer does."""

    def __init__(self, port, token, record, deadline):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.record, self.deadline = record, deadline

    def request(self, path, body=None, times=None):
        first_try = True
        while time.monotonic() < self.deadline:
            started = time.perf_counter()
            try:
                self.connection.request("POST" if body else "GET", f"/api/reader/{path}", body, self.headers)
                response = self.connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException):
                self.connection.close()
                self.record.failed_requests += 1
                first_try = False
                time.sleep(0.25)
                continue
            assert response.status == 200, content
            if times is not None and first_try:
                times.append(time.perf_counter() - started)
            return content
        raise TimeoutError("the server did not come back")
