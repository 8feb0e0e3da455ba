"""Serves a reader study, and manages its links."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from urllib.parse import urlsplit

from lesionlab.core.errors import InputError, require
from lesionlab.readers.store import Store

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000


@dataclass(frozen=True)
class Link:
    """`role` is organiser, reader or trainee. `link` is empty once revoked."""

    role: str
    name: str
    experience: str
    link: str


def print_links(links: Sequence[Link]) -> None:
    width = max(len(link.name) for link in links)
    for link in links:
        print(f"{link.role:9}  {link.name:{width}}  {link.link or 'revoked'}", flush=True)


def serve_reader_study(
    study: str | Path,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    url: str | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
    on_ready: Callable[[Sequence[Link]], None] = print_links,
) -> None:
    """Serve until interrupted. `url` is the address by which readers come, where a proxy stands between."""
    require("fastapi", extra="readers")
    require("uvicorn", extra="readers")
    from lesionlab.readerapp.server import serve

    url = url and _checked_address(url)
    with Store.open(study) as store:
        serve(
            store,
            host=host,
            port=port,
            certificate=certificate,
            key=key,
            on_ready=lambda address: on_ready(_links(store, url or address)),
        )


def reader_links(
    study: str | Path,
    *,
    url: str = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}",
    add: str | None = None,
    add_trainees: str | None = None,
    revoke: Sequence[str] = (),
    renew: Sequence[str] = (),
    renew_organiser: bool = False,
    out: str | Path | None = None,
) -> list[Link]:
    """Everyone's link, after any changes. They take effect at once, also while the study is being served."""
    import pandas as pd

    from lesionlab.io.write_tables import check_table_path, write_table
    from lesionlab.readers.roster import read_roster

    url = _checked_address(url)
    if out is not None:
        check_table_path(Path(out))
    with Store.open(study) as store:
        with store.transaction():
            for person in (*read_roster(add, "study"), *read_roster(add_trainees, "teaching")):
                store.add_reader(person)
            for name in revoke:
                store.revoke(store.reader_named(name))
            for name in renew:
                store.renew(store.reader_named(name))
            if renew_organiser:
                store.renew(None)
        links = _links(store, url)
    if out is not None:
        # The table is for sending links out, so the organiser's stays out of it.
        write_table(
            pd.DataFrame(map(astuple, links[1:]), columns=[field.name for field in fields(Link)]), out
        )
    return links


def _checked_address(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if (
        not parts
        or parts.scheme not in ("http", "https")
        or not parts.netloc
        or parts.query
        or parts.fragment
    ):
        raise InputError(f"'{url}' is not a web address.", "Write it as https://study.example.org.")
    return url.rstrip("/")


def _links(store: Store, address: str) -> list[Link]:
    return [
        Link("organiser", "", "", f"{address}/organiser#{store.organiser_token()}"),
        *(
            Link(
                "reader" if reader.mode == "study" else "trainee",
                reader.name,
                reader.experience,
                f"{address}/read#{reader.token}" if reader.token else "",
            )
            for reader in store.readers()
        ),
    ]
