"""The command that trains a probe to tell a study's models apart."""

from typing import Annotated

from typer import Option

from robofish.cli.options import StudyFolder


def probe(
    folder: StudyFolder, seed: Annotated[int | None, Option(min=0, help="In place of the study's seed.")] = None
) -> None:
    """Train a policy under which the study's models disagree most, so that fewer fish tell them apart."""
    from robofish.probing import train_probe
    from robofish.study import FILE, Study

    path = train_probe(Study.open(folder), seed)
    print(f"Wrote {path}. To run it, list {path.relative_to(folder).as_posix()} under trials.other_probes in {FILE}.")
