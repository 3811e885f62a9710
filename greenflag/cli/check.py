"""`greenflag check`: runs the GPU job's checks against servers that are already up."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from pydantic import ValidationError

from greenflag.cli.options import STDOUT, OutputPath, write_output
from greenflag.contract.check_spec import CheckSpec, spec_of
from greenflag.runtime.checks.measurement import Conditions
from greenflag.runtime.checks.report import show
from greenflag.runtime.checks.verdict import Subject
from greenflag.runtime.pod.cache import user_cache
from greenflag.settings.checks import Check, Correctness, Speed

API_KEY = "GREENFLAG_API_KEY"
Command = Callable[..., None]


def _parse_url(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        raise click.BadParameter("give the server's root, such as http://localhost:8000.")
    if parts.username is not None:
        raise click.BadParameter(f"the URL goes into the report. Give a key in {API_KEY}.")
    return parts.geturl().rstrip("/").removesuffix("/v1")


def _parse_integers(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> tuple[int, ...]:
    """Parses an option that can be repeated, and can hold several numbers with commas."""
    try:
        return tuple(int(part) for part in ",".join(values).split(","))
    except ValueError:
        raise click.BadParameter("give whole numbers, such as 1,32.") from None


def _setting(
    model: type[Correctness | Speed], name: str, kind: type, **more: Any
) -> Callable[[Command], Command]:
    """Returns an option with the default and description of the setting `name`."""
    more = {"default": model.model_fields[name].default, "help": model.description_of(name), **more}
    return click.option(f"--{name.replace('_', '-')}", type=kind, show_default=True, **more)


@click.command(epilog=f"If the servers need a key, set {API_KEY}.")
@click.option("--url", required=True, callback=_parse_url, help="The server's root, without /v1.")
@click.option("--baseline-url", callback=_parse_url, help="A server to compare with.")
@click.option("--model", required=True, help="The name that the servers know the model by.")
@click.option("--only", type=click.Choice(["speed", "correctness"]), help="Run one half.")
@click.option("--chat-only", is_flag=True, help=Check.description_of("chat_only"))
@click.option(
    "--json",
    "json_file",
    type=OutputPath(),
    help="Write the verdict, with measurements and wrong outputs, to this file.",
)
@click.option(
    "--request-seconds",
    default=120.0,
    show_default=True,
    help=Check.description_of("request_seconds"),
)
@_setting(Correctness, "gsm8k", str, envvar="GREENFLAG_GSM8K", show_envvar=True)
@_setting(Correctness, "questions", int)
@_setting(Correctness, "max_accuracy_loss", float)
@_setting(Correctness, "min_accuracy", float)
@_setting(Correctness, "max_logprob_shift", float)
@_setting(Speed, "max_slowdown", float)
@_setting(
    Speed,
    "concurrency",
    str,
    multiple=True,
    callback=_parse_integers,
    metavar="N[,N...]",
    help="The numbers of simultaneous requests to measure at. Use commas, or repeat the option.",
)
@_setting(Speed, "input_tokens", int)
@_setting(Speed, "output_tokens", int)
@_setting(Speed, "round_seconds", float)
@_setting(Speed, "rounds", int, default=30, help="The most rounds on each server.")
def command(
    url: str, baseline_url: str | None, model: str, json_file: Path | None, **options: Any
) -> None:
    """Check any OpenAI-compatible server for correctness and speed.

    With a baseline, measuring goes on only until the comparison is clear. Without one, the probes
    and any floor decide, and accuracy and speed are only reported.
    """
    from greenflag.runtime.checks.run import Control, run_checks

    verdict = run_checks(
        _check_spec(options),
        Subject(conditions=Conditions(model=model)),
        lambda: nullcontext(url),
        baseline=Control(baseline_url, lambda: nullcontext(baseline_url)) if baseline_url else None,
        cache=user_cache(os.environ),
        progress=lambda line: click.echo(line, err=True),
        side_by_side=True,
        api_key=os.environ.get(API_KEY, "").strip(),
    )
    if json_file:
        write_output(json_file, verdict.model_dump_json(indent=2) + "\n")
    if json_file != STDOUT:
        show(verdict)
    verdict.require_pass()


def _check_spec(options: dict[str, Any]) -> CheckSpec:
    """Validates the options by the rules for a check's settings, and converts them."""

    def options_of(model: type[Check | Correctness | Speed]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name in model.model_fields}

    nested = {
        "runner": "by-hand",
        "correctness": options_of(Correctness),
        "speed": options_of(Speed),
    }
    try:
        return spec_of(Check.model_validate(options_of(Check) | nested))
    except ValidationError as error:
        problem = error.errors()[0]
        name = next(str(part) for part in problem["loc"] if part in options)
        raise click.BadParameter(problem["msg"], param_hint=f"--{name.replace('_', '-')}") from None
