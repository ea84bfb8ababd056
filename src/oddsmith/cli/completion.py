"""Tab completion."""

from typing import Annotated, Literal

from cyclopts import Parameter


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="Whose script to print.")], /) -> None:
    """Print the Tab completion script for bash, zsh or fish."""
    from oddsmith.cli import app

    print(app.generate_completion(shell=shell))
