"""The web application: two pages, and the requests that they make.

A link's secret follows the `#`, which browsers never send. The page passes it in a header, so it is in no
proxy's log, and no other site can make a request in a reader's name.
"""

import secrets
import sqlite3
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lesionlab.core.progress import log
from lesionlab.readerapp.screens import reader_screen
from lesionlab.readers.folder import read_slice
from lesionlab.readers.settings import CONFIDENCE_LEVELS
from lesionlab.readers.store import Answer, OutOfTurn, Reader, Stage, Store

MOST_REQUEST_BYTES = 32_768
_STATIC = Path(__file__).parent / "static"
# Named here because Windows takes these from the registry, where scripts are often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGES = {"": "read.html", "read": "read.html", "organiser": "organiser.html"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_BAD_LINK = "This link does not work. It may be incomplete, or it may have been replaced."


class SentAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    step: int = Field(ge=1, le=10**9)
    stage: Stage
    answer: str
    confidence: int = Field(ge=1, le=len(CONFIDENCE_LEVELS))
    comment: str = Field(default="", max_length=2000)
    seconds: float = Field(ge=0, le=10**8)


def _store(request: Request) -> Store:
    return request.app.state.store


def _token(request: Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def _reader(request: Request) -> Reader:
    reader = _store(request).reader_with(_token(request))
    if reader is None:
        raise HTTPException(401, _BAD_LINK)
    return reader


def _need_organiser(request: Request) -> None:
    if not secrets.compare_digest(_token(request).encode(), _store(request).organiser_token().encode()):
        raise HTTPException(401, _BAD_LINK)


# No reader's route takes a reader or a case: the link alone decides both.
_reading = APIRouter(prefix="/api/reader")
_organising = APIRouter(prefix="/api/organiser", dependencies=[Depends(_need_organiser)])


@_reading.get("/screen")
def _screen(request: Request) -> Response:
    return JSONResponse(reader_screen(_store(request), _reader(request)))


@_reading.get("/steps/{step}/views/{view}/slices/{number}")
def _slice(request: Request, step: int, view: int, number: int) -> Response:
    store = _store(request)
    turn = store.turn(_reader(request))
    if turn is None or turn.opens_at or turn.number != step:
        raise OutOfTurn("Only the case that you are reading can be shown.")
    views = store.manifest.cases[turn.case].views
    shown = views[view] if 0 <= view < len(views) else None
    if shown is None or not 0 <= number < shown.shape[0]:
        raise HTTPException(404, "This case has no such image.")
    headers = {} if shown.media_type.startswith("image/") else {"Content-Encoding": "gzip"}
    content = read_slice(store.folder, turn.case, view, number)
    return Response(content, headers=headers, media_type=shown.media_type)


@_reading.post("/answers")
def _answer(request: Request, sent: SentAnswer) -> Response:
    store, reader = _store(request), _reader(request)
    if sent.answer not in store.manifest.classes:
        raise HTTPException(422, "That is not one of this study's diagnoses.")
    store.save(
        reader, sent.step, sent.stage, Answer(sent.answer, sent.confidence, sent.comment, sent.seconds)
    )
    return JSONResponse(reader_screen(store, reader))


@_reading.post("/steps/{step}/next")
def _next(request: Request, step: int) -> Response:
    store, reader = _store(request), _reader(request)
    store.leave_feedback(reader, step)
    return JSONResponse(reader_screen(store, reader))


@_organising.get("/progress")
def _progress(request: Request) -> dict[str, Any]:
    store = _store(request)
    manifest = store.manifest
    return {
        "title": manifest.settings.title,
        "design": manifest.settings.design,
        "washout_days": manifest.settings.washout_days,
        "cases": len(manifest.labels("study")),
        "teaching_cases": len(manifest.labels("teaching")),
        "people": store.progress(),
    }


@_organising.post("/readers/{number}/{action}")
def _change_link(request: Request, number: int, action: Literal["revoke", "renew"]) -> dict[str, Any]:
    store = _store(request)
    reader = next((reader for reader in store.readers() if reader.id == number), None)
    if reader is None:
        raise HTTPException(404, "There is no such reader.")
    (store.revoke if action == "revoke" else store.renew)(reader)
    return _progress(request)


def create_app(store: Store) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None, redirect_slashes=False)
    app.state.store = store
    app.include_router(_reading)
    app.include_router(_organising)
    app.add_middleware(_Guard)
    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @app.get("/")
    @app.get("/{name}")
    def page_or_asset(name: str = "") -> Response:
        path = files.get(_PAGES.get(name, name))
        if path is None:
            raise HTTPException(404, "There is no such page.")
        return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])

    @app.exception_handler(OutOfTurn)
    def out_of_turn(_: Request, error: OutOfTurn) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    @app.exception_handler(sqlite3.OperationalError)
    def disk_trouble(_: Request, error: sqlite3.OperationalError) -> Response:
        log.warning(
            "The study's folder cannot be used: %s. Browsers keep their answers and try again.", error
        )
        return JSONResponse({"detail": "The study's folder cannot be used just now."}, 503)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": "The request was incomplete or malformed, so nothing was saved."}, 422)

    return app


class _Guard:
    """Refuses an oversized request before reading it, and gives every response the protective headers."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        respond = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_REQUEST_BYTES:
                detail = f"A request must state its length, and be at most {MOST_REQUEST_BYTES} bytes."
                respond = JSONResponse({"detail": detail}, 413)
        await respond(scope, receive, send_with_headers)
