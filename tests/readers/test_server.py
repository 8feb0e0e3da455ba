"""What the server tells whom, and what it keeps."""

import re
import shutil
import socket
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient
from support.reader_load import read_through_a_crash
from support.reader_studies import CLASSES, held_out, make_study, write_photographs

from lesionlab.core.errors import InputError
from lesionlab.readerapp.app import create_app
from lesionlab.readers.store import Store
from lesionlab.study.reader_analysis import analyse_reads, export_reads
from lesionlab.study.reader_serve import serve_reader_study


class Visitor:
    """Someone with a link. `seen` holds every response that they have had."""

    def __init__(self, client, token):
        self.client, self.headers, self.seen = client, {"Authorization": f"Bearer {token}"}, []

    def ask(self, path, body=None):
        method = "GET" if body is None else "POST"
        self.seen.append(self.client.request(method, path, json=body, headers=self.headers))
        return self.seen[-1]

    def screen(self):
        return self.ask("/api/reader/screen").json()

    def slice(self, step, view=0, number=0):
        return self.ask(f"/api/reader/steps/{step}/views/{view}/slices/{number}")

    def answer(self, step, stage, answer="adenoma", **more):
        body = {"step": step, "stage": stage, "answer": answer, "confidence": 3, "seconds": 2.5, **more}
        return self.ask("/api/reader/answers", body)

    def read_on(self):
        while (screen := self.screen())["kind"] in ("first", "final"):
            self.answer(screen["step"], screen["kind"], screen.get("model", {}).get("answer", "adenoma"))
        return screen


@pytest.fixture
def visit():
    """Opens a study, and gives its store and a visitor for each person, with the organiser last."""
    with ExitStack() as stack:

        def open_study(folder, **changes):
            store = stack.enter_context(Store.open(folder))
            store.manifest = store.manifest.model_copy(update=changes)
            client = stack.enter_context(TestClient(create_app(store)))
            tokens = [*(reader.token for reader in store.readers()), store.organiser_token()]
            return store, *(Visitor(client, token) for token in tokens)

        yield open_study


def try_everything(visitor):
    """Go through a study, asking at each point for all that there is, in turn and out of it."""
    for page in ("/read", "/organiser"):
        visitor.ask(page)
    for path in ("read.js", "viewer.js", "study.json", "reads.sqlite", "openapi.json", "docs"):
        visitor.ask(f"/{path}")
    visitor.ask("/api/organiser/progress")
    while (screen := visitor.screen())["kind"] in ("first", "final"):
        step, stage = screen["step"], screen["kind"]
        for asked in ((step, 0, 0), (step, 1, 1), (step, 9, 0), (step + 1, 0, 0), (step - 1, 0, 0)):
            visitor.slice(*asked)
        visitor.ask(f"/api/reader/steps/{step}/next", {})
        name = screen["study"]["classes"][0]
        visitor.answer(step + 1, "first", name)
        visitor.answer(step, {"first": "final", "final": "first"}[stage], name, confidence=1)
        visitor.answer(step, stage, "no such class")
        assert visitor.answer(step, stage, name).status_code == 200
    return [(response.status_code, dict(response.headers), response.content) for response in visitor.seen]


@pytest.mark.parametrize(
    ("photographs", "settings"),
    [
        (False, {"show_probabilities": True, "show_sets": True}),
        (False, {"design": "crossover", "washout_days": 0}),
        (True, {}),
    ],
)
def test_no_response_breaks_the_blinding(scans, tmp_path, visit, photographs, settings):
    """Secrets are changed in copies of one study. What a reader may not know must change no byte."""
    source = held_out(write_photographs(tmp_path / "photographs")) if photographs else scans
    made = make_study(source, tmp_path / "study", cases=4, trainees="Tom", **settings)
    classes = made.manifest.classes

    def transcript(name, change):
        cases = tuple(case.model_copy(update=change(case)) for case in made.manifest.cases)
        _, ana, *_ = visit(shutil.copytree(made.folder, tmp_path / name), cases=cases)
        return try_everything(ana)

    def another(name):
        return classes[classes.index(name) - 1]

    def other_advice(case):
        shares = {another(name): share for name, share in case.probabilities.items()}
        return {"model_answer": another(case.model_answer), "probabilities": shares, "prediction_set": ()}

    original = transcript("original", lambda case: {})
    assert transcript("other-truth", lambda case: {"truth": another(case.truth), "id": "x"}) == original

    changed = [
        ours
        for ours, theirs in zip(original, transcript("other-model", other_advice), strict=True)
        if ours != theirs
    ]
    assert changed and all(
        b'"kind":"final"' in body and b'"answers":{"first":' in body for _, _, body in changed
    )
    assert all((b"probabilities" in body) == ("show_probabilities" in settings) for _, _, body in changed)
    assert all((b'"set"' in body) == ("show_sets" in settings) for _, _, body in changed)

    with Store.open(made.folder) as store:
        links = [reader.token for reader in store.readers()] + [store.organiser_token()]
    forbidden = [
        rb"secret(\d|-| patient)",
        rb"\.nii",
        rb"\.jpg",
        rb'"Ben"',
        rb'"truth"',
        rb'"auc"',
        b"accuracy",
    ]
    forbidden += [re.escape(text).encode() for text in (tmp_path.name, *links)]
    for _, headers, body in original:
        assert not re.search(b"|".join(forbidden), repr(headers).encode() + body)
        assert headers["cache-control"] == "no-store"


def test_a_first_read_is_stored_once_and_never_changed(scans, tmp_path, visit):
    store, ana, *_ = visit(make_study(scans, tmp_path / "study", cases=6).folder)
    assert ana.answer(1, "final").status_code == 409
    assert ana.answer(1, "first").json() == ana.answer(1, "first").json() == ana.screen()
    assert ana.answer(1, "first", "warthin").status_code == 409
    assert [row["answer"] for row in store.answer_rows("study")] == ["adenoma"]
    assert store._rows("PRAGMA synchronous") == [(3,)]
    with (
        closing(sqlite3.connect(store.folder / "reads.sqlite")) as other,
        pytest.raises(sqlite3.IntegrityError),
    ):
        other.execute("UPDATE answers SET answer = 'warthin'")


def test_a_link_opens_only_its_own_things(scans, tmp_path, visit):
    store, ana, ben, organiser = visit(make_study(scans, tmp_path / "study", cases=6).folder)
    assert ana.ask("/api/organiser/progress").status_code == 401
    assert ana.ask("/api/organiser/readers/2/revoke", {}).status_code == 401
    assert organiser.ask("/api/reader/screen").status_code == organiser.slice(1).status_code == 401
    assert ana.answer(1, "first", reader=2).status_code == 422
    assert (ana.slice(1).status_code, ana.slice(2).status_code) == (200, 409)
    ana.answer(1, "first")
    assert ben.screen()["kind"] == "first" and "model" not in ben.screen()

    organiser.ask("/api/organiser/readers/1/revoke", {})
    for visitor in (ana, Visitor(ana.client, "None"), Visitor(ana.client, "x")):
        assert visitor.slice(1).status_code == visitor.answer(1, "final").status_code == 401
    assert ana.client.get("/api/reader/screen").status_code == 401
    renewed = organiser.ask("/api/organiser/readers/1/renew", {}).json()["people"][0]["reader"]["token"]
    assert Visitor(ana.client, renewed).screen()["kind"] == "final" and len(renewed) == 40
    assert ana.slice(1).status_code == 401 and len(store.answer_rows("study")) == 1


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"confidence": 6}, 422),
        ({"seconds": -1}, 422),
        ({"comment": "x" * 2001}, 422),
        ({"comment": "x" * 10**5}, 413),
    ],
)
def test_a_malformed_answer_is_not_stored(scans, tmp_path, visit, change, status):
    store, ana, *_ = visit(make_study(scans, tmp_path / "study", cases=2).folder)
    assert ana.answer(1, "first", **change).status_code == status
    assert not store.answer_rows("study")


def test_an_answer_that_cannot_be_written_is_not_acknowledged(scans, tmp_path, visit):
    store, ana, *_ = visit(make_study(scans, tmp_path / "study", cases=2).folder)
    store._rows("PRAGMA query_only = ON")
    assert ana.answer(1, "first").status_code == 503 and "model" not in ana.screen()
    store._rows("PRAGMA query_only = OFF")
    assert "model" in ana.answer(1, "first").json()


def test_the_washout_holds_the_second_session_back(scans, tmp_path, visit, monkeypatch):
    store, ana, ben, _ = visit(make_study(scans, tmp_path / "study", cases=6, design="crossover").folder)
    waiting = ana.read_on()
    assert waiting["opens_at"] == pytest.approx(time.time() + 28 * 86_400, abs=60) and "views" not in waiting
    assert ana.slice(7).status_code == ana.answer(7, "first").status_code == 409
    ben.read_on()
    assert "unfinished" in {finding.kind for finding in analyse_reads(store.folder).findings}

    monkeypatch.setattr("lesionlab.readers.store.SECONDS_A_DAY", 0)
    assert ana.read_on()["kind"] == ben.read_on()["kind"] == "finished"
    reads = export_reads(store.folder)
    assert len(reads) == 24 and (reads.groupby(["reader", "case"])["session"].nunique() == 2).all()
    aided = reads[reads["condition"] == "aided"]
    assert (aided["first_answer"] == "adenoma").all() and (aided["answer"] == aided["model_answer"]).all()
    assert (aided["seconds"] == 5).all() and analyse_reads(store.folder).results["design"] == "fully crossed"


def test_a_trainee_sees_the_truth_last_and_is_kept_apart(scans, tmp_path, visit):
    store, ana, tom, _ = visit(make_study(scans, tmp_path / "study", "Ana", trainees="Tom").folder)
    ana.answer(1, "first", comment="=1+1")
    assert "truth" not in tom.answer(1, "first").json()
    assert tom.ask("/api/reader/steps/1/next", {}).status_code == 409
    feedback = tom.answer(1, "final").json()
    assert feedback == tom.screen() and feedback["truth"] in CLASSES
    for _ in range(2):
        assert tom.ask("/api/reader/steps/1/next", {}).json()["step"] == 2
    assert export_reads(store.folder, tmp_path / "reads.csv")["reader"].tolist() == ["Ana"]
    assert ",'=1+1," in (tmp_path / "reads.csv").read_text(encoding="utf-8")
    teaching = export_reads(store.folder, teaching=True)
    assert (
        teaching[["reader", "mode", "truth"]].to_numpy().tolist()
        == [["Tom", "teaching", feedback["truth"]]] * 2
    )


def test_it_listens_on_loopback_and_refuses_what_it_cannot_use(scans, tmp_path):
    folder = make_study(scans, tmp_path / "study", cases=2).folder

    class Ready(Exception):
        pass

    def stop(links):
        raise Ready(links[1].link)

    with pytest.raises(Ready, match=r"^http://127\.0\.0\.1:\d+/read#"):
        serve_reader_study(folder, port=0, on_ready=stop)
    with pytest.raises(Ready, match=r"^https://example\.org/study/read#"):
        serve_reader_study(folder, port=0, url="https://example.org/study/", on_ready=stop)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="another --port"):
        serve_reader_study(folder, port=taken.getsockname()[1], on_ready=stop)
    with pytest.raises(InputError, match="certificate"):
        serve_reader_study(folder, port=0, certificate=folder / "study.json", on_ready=stop)


def test_no_acknowledged_answer_is_lost_when_the_server_is_killed(scans, tmp_path):
    record = read_through_a_crash(make_study(scans, tmp_path / "study", "30", cases=6).folder)
    assert 180 <= len(record.acknowledged_before_kill) < 360 and record.failed_requests
    assert record.acknowledged_before_kill <= record.stored_at_kill
    assert sorted(record.stored) == sorted(record.acknowledged) and len(record.stored) == 360
