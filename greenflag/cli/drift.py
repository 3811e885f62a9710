import sys
from pathlib import Path
from typing import Any, TextIO

import click

from greenflag.cli.preview import preview_options
from greenflag.review.drift import drift_report
from greenflag.review.markdown import COMMENT_BYTES, show
from greenflag.review.preview import run_preview


@click.command("drift")
@preview_options
def command(markdown: TextIO | None, **options: Any) -> None:
    """Compare a real stack with its program, and look for end dates that are near.

    It changes nothing, and exits with 1 only when there is something to do.
    """
    preview = run_preview(Path.cwd(), refresh=True, **options)
    if (report := drift_report(preview)) is None:
        click.echo(f"{preview.stack} is as declared, and nothing is about to expire.")
        return
    if markdown:
        markdown.write(drift_report(preview, COMMENT_BYTES) or "")
    show(report)
    sys.exit(1)
