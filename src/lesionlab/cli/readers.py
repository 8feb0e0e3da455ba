"""`lesionlab readers create`, `serve`, `links`, `export` and `analyse`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lesionlab.cli import options
from lesionlab.cli.console import finish, say
from lesionlab.core.text import split_names

if TYPE_CHECKING:
    from lesionlab.study.reader_serve import Link

app = typer.Typer(help="Test whether a run's model helps doctors.", no_args_is_help=True)

_PEOPLE, _DESIGN, _SHOWN = "People", "Cases and design", "What readers see"


def _option(text: str, *flags: str, panel: str | None = None, metavar: str = "TEXT") -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=panel, metavar=metavar)


Study = Annotated[Path, typer.Argument(metavar="STUDY", help="The folder that `readers create` wrote.")]
Teaching = Annotated[
    bool, _option("Take the trainees' reads, and not the study's.", "--teaching", metavar=options.FLAG)
]


@app.command()
def create(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A finished run.")],
    out: Annotated[
        Path | None, _option("A new folder. By default, RUN_DIR-readers.", "-o", "--out", metavar="DIR")
    ] = None,
    readers: Annotated[
        str | None,
        _option("Ana:senior,Ben:junior; a table of reader and experience; or a count (5).", panel=_PEOPLE),
    ] = None,
    trainees: Annotated[
        str | None, _option("The same, for teaching mode. With no --readers, only teaching.", panel=_PEOPLE)
    ] = None,
    model: Annotated[
        str | None, _option("By default, the run's first.", panel=_DESIGN, metavar="NAME")
    ] = None,
    cohort: Annotated[
        Path | None,
        _option("The table of images, if the run was made from features.", panel=_DESIGN, metavar="TABLE"),
    ] = None,
    cases: Annotated[int | None, _option("By default, up to 30.", panel=_DESIGN, metavar="N")] = None,
    teaching_cases: Annotated[
        int | None, _option("Other cases, for trainees. By default, up to 10.", panel=_DESIGN, metavar="N")
    ] = None,
    balanced: Annotated[
        bool,
        _option(
            "Equal classes, in place of the run's own mix.", "--balanced", metavar=options.FLAG, panel=_DESIGN
        ),
    ] = False,
    design: Annotated[str, _option("sequential or crossover.", panel=_DESIGN)] = "sequential",
    washout_days: Annotated[
        float, _option("Between a crossover's sessions.", panel=_DESIGN, metavar="NUMBER")
    ] = 28,
    seed: Annotated[int, _option("Of the sample and the orders.", panel=_DESIGN, metavar="N")] = 0,
    show_probabilities: Annotated[
        bool,
        _option(
            "Show the model's probabilities too.", "--show-probabilities", metavar=options.FLAG, panel=_SHOWN
        ),
    ] = False,
    show_sets: Annotated[
        bool,
        _option("Show the model's prediction sets too.", "--show-sets", metavar=options.FLAG, panel=_SHOWN),
    ] = False,
    fixed_display: Annotated[
        bool,
        _option(
            "Readers cannot change window, zoom or pan.",
            "--fixed-display",
            metavar=options.FLAG,
            panel=_SHOWN,
        ),
    ] = False,
    window: Annotated[
        list[str] | None, _option("level/width, or t2=level/width. May be repeated.", panel=_SHOWN)
    ] = None,
    zoom: Annotated[
        float, _option("Above 1, images open centred on the lesion.", panel=_SHOWN, metavar="NUMBER")
    ] = 1,
    marker: Annotated[str, _option("box or none.", panel=_SHOWN)] = "box",
    class_names: Annotated[
        str | None, _option("In place of the labels: mel=Melanoma,nv=Nevus.", panel=_SHOWN)
    ] = None,
    title: Annotated[str, _option("The heading of every page.", panel=_SHOWN)] = "Reader study",
    instructions: Annotated[str, _option("Shown before the first case.", panel=_SHOWN)] = "",
) -> None:
    """Sample held-out cases, and give each reader a private link and their own order."""
    from lesionlab.study.reader_create import create_reader_study

    renamed = (entry.partition("=") for entry in split_names(class_names))
    made = create_reader_study(
        run,
        out or Path(f"{run.resolve()}-readers"),
        cohort=cohort,
        readers=readers,
        trainees=trainees,
        model=model,
        cases=cases,
        teaching_cases=teaching_cases,
        balanced=balanced,
        design=design,
        washout_days=washout_days,
        show_probabilities=show_probabilities,
        show_sets=show_sets,
        fixed_display=fixed_display,
        windows=window or (),
        zoom=zoom,
        marker=marker,
        title=title,
        instructions=instructions,
        class_names={label.strip(): name.strip() for label, _, name in renamed},
        seed=seed,
    )
    for mode, people in (("study", "Readers"), ("teaching", "Trainees")):
        if classes := Counter(made.manifest.labels(mode).values()):  # type: ignore[arg-type]
            count = sum(person.mode == mode for person in made.people)
            mix = ", ".join(f"{name} {number}" for name, number in classes.items())
            say(f"{people}: {count}, with {classes.total()} cases ({mix}).")
    say(f"Model: {made.manifest.settings.model}.")
    say(f'To start it and get the links, run: lesionlab readers serve "{made.folder}"')
    finish(made.findings)


@app.command()
def serve(
    study: Study,
    host: Annotated[str, _option("By default, only this machine can connect.")] = "127.0.0.1",
    port: Annotated[int, _option("0 takes any free one.", metavar="N")] = 8000,
    url: Annotated[str | None, _option("The address that readers use, behind a proxy.")] = None,
    certificate: Annotated[Path | None, _option("A PEM file, to serve HTTPS.", metavar="FILE")] = None,
    key: Annotated[Path | None, _option("The certificate's private key.", metavar="FILE")] = None,
) -> None:
    """Start the viewer, and print everyone's link."""
    from lesionlab.study.reader_serve import print_links, serve_reader_study

    def announce(links: Sequence[Link]) -> None:
        print_links(links)
        say("Send each person their own link. Ctrl+C stops the server, and loses nothing.")

    serve_reader_study(
        study, host=host, port=port, url=url, certificate=certificate, key=key, on_ready=announce
    )


@app.command()
def links(
    study: Study,
    url: Annotated[str, _option("The address that readers use.")] = "http://127.0.0.1:8000",
    add: Annotated[str | None, _option("More readers, such as Cy:junior.", metavar="NAMES")] = None,
    add_trainees: Annotated[str | None, _option("More trainees.", metavar="NAMES")] = None,
    revoke: Annotated[list[str] | None, _option("Shut this person's link.", metavar="NAME")] = None,
    renew: Annotated[list[str] | None, _option("Replace this person's link.", metavar="NAME")] = None,
    renew_organiser: Annotated[
        bool, _option("Replace the organiser's link.", "--renew-organiser", metavar=options.FLAG)
    ] = False,
    out: Annotated[Path | None, _option("Also write them as a table.", "-o", "--out", metavar="FILE")] = None,
) -> None:
    """Print the links, revoke or replace some, or add people."""
    from lesionlab.study.reader_serve import print_links, reader_links

    current = reader_links(
        study,
        url=url,
        add=add,
        add_trainees=add_trainees,
        revoke=revoke or (),
        renew=renew or (),
        renew_organiser=renew_organiser,
        out=out,
    )
    print_links(current)


@app.command()
def export(study: Study, out: options.OutFile, teaching: Teaching = False) -> None:
    """Write the reads so far as a table."""
    from lesionlab.study.reader_analysis import export_reads

    say(f"Wrote {len(export_reads(study, out, teaching=teaching)):,} reads to {out}")


@app.command()
def analyse(
    source: Annotated[
        Path, typer.Argument(metavar="STUDY|READS", help="A study's folder, or a reads table.")
    ],
    out: options.OutFolder,
    positive: Annotated[str | None, _option("The class of interest.", metavar="CLASS")] = None,
    conditions: Annotated[
        str | None, _option("Those to compare, baseline first: unaided,aided.", metavar="NAMES")
    ] = None,
    threshold: Annotated[
        float | None, _option("The lowest score that is a positive answer.", metavar="NUMBER")
    ] = None,
    other_answers: Annotated[
        str | None, _option("Diagnoses that readers could give and no case has.", metavar="NAMES")
    ] = None,
    effect: Annotated[
        float, _option("The difference that a full study should find.", metavar="NUMBER")
    ] = 0.05,
    power: Annotated[float, _option("The chance that it should have of finding it.", metavar="NUMBER")] = 0.8,
    teaching: Teaching = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Test whether the model helped, and write the report."""
    from lesionlab.study.reader_analysis import analyse_reads

    result = analyse_reads(
        source,
        out,
        positive=positive,
        conditions=split_names(conditions),
        threshold=threshold,
        other_answers=split_names(other_answers),
        effect=effect,
        power=power,
        teaching=teaching,
        overwrite=overwrite,
    )
    finish(result.findings, f"{result.verdict}\nReport: {result.report}")
