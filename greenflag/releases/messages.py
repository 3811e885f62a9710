"""What people are told. A message is Markdown that GitHub and chat services read alike."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenflag.checks import report
from greenflag.checks.verdict import Verdict
from greenflag.releases.records import Checked, Nightly, Release, Withdrawal
from greenflag.services.registry import Image
from greenflag.text import printable

MAX_QUOTE = 300
TREND = 5


@dataclass(frozen=True)
class Message:
    headline: str
    """Holds nobody's own text, and starts with what matters: a commit status cuts it short."""
    lines: tuple[str, ...]


def code(text: str) -> str:
    """Someone's own text, on one line, where it can neither format nor mention anyone."""
    line = " ".join(printable(text).replace("`", "'").split())[:MAX_QUOTE]
    return f"`{line or ' '}`"


def block(commands: str) -> str:
    """Shell commands. The quotes put into a run of backticks mean nothing to a shell."""
    return "```\n" + commands.replace("``", "`''`").replace("``", "`''`") + "\n```"


def claim(checks: Mapping[str, Checked]) -> str:
    subjects = [checked.verdict.subject for checked in checks.values()]
    if not subjects:
        return "with no check on push"
    if not all(subject.real_gpu for subject in subjects):
        return "checked without a real GPU"
    return f"verified on {', '.join(sorted({str(each.conditions.gpu) for each in subjects}))}"


def released(
    engine: str, images: Image, release: Release, earlier: Sequence[Release], latest: str
) -> Message:
    """`earlier` is newest first. `latest` is the tag that is now the latest."""
    pinned = f"{images.at(release.tag)}@{release.digest}"
    lines = [f"Commit {release.commit[:12]}: {code(release.subject)}"]
    if latest != release.tag:
        lines.append(f"A newer commit stays the latest: {code(latest)}")
    lines.append(block(f"docker pull {pinned}"))
    for name, checked in release.checks.items():
        before = [each.checks[name] for each in reversed(earlier) if name in each.checks]
        history = [each.verdict for each in before if not each.reused_from]
        lines += _check_lines(name, checked, history)
        lines.append(block(checked.run_command.replace("{image}", pinned)))
    lines += [release.run_url] if release.run_url else []
    return Message(f"Released {engine} {release.tag}, {claim(release.checks)}", tuple(lines))


def nightly(engine: str, night: Nightly, missing: Sequence[str]) -> Message:
    passed = night.passed and not missing
    lines = [line for name, c in night.checks.items() for line in _check_lines(name, c, ())]
    lines += [f"Check {name}: no verdict, because its runners failed" for name in missing]
    if not passed:
        lines.append(f"The release stands. To withdraw it: {_withdraw_command(engine, night.tag)}")
    result = f"passed, {claim(night.checks)}" if passed else "did not pass"
    return Message(f"Nightly checks of {engine} {night.tag} {result}", tuple(lines))


def withdrawn(
    engine: str, withdrawal: Withdrawal, twins: Sequence[str], instead: Image | None
) -> Message:
    decision = withdrawal.decision
    lines = [f"By {code(decision.by)}: {code(decision.reason)}"]
    if twins:
        lines.append(f"The same image was released for these commits too: {', '.join(twins)}")
    if instead:
        lines += ["The latest good release is now:", block(f"docker pull {instead}")]
    else:
        lines.append("No good release is left.")
    return Message(f"Withdrawn: {engine} {withdrawal.tag}. Stop using it", tuple(lines))


def _withdraw_command(engine: str, tag: str) -> str:
    return code(f"greenflag releases withdraw {engine} {tag} --reason TEXT")


def _check_lines(name: str, checked: Checked, history: Sequence[Verdict]) -> list[str]:
    lines = report.summary(checked.verdict)
    for metric in checked.verdict.metrics:
        before = [m.value for each in history for m in each.metrics if m.name == metric.name]
        if metric.headline and before:
            values = " → ".join(f"{value:,.1f}" for value in (*before[-TREND:], metric.value))
            lines.append(f"{metric.name} over recent releases: {values}")
    if checked.reused_from:
        lines.append(f"Not run again: the image has the same content as {checked.reused_from}")
    if waiver := checked.without_baseline:
        lines.append(f"{waiver.by} accepted that there is no baseline: {waiver.reason}")
    # Model names, reasons and a server's own words are all in here.
    text = "\n".join(textwrap.shorten(line, MAX_QUOTE) for line in lines)
    return [f"Check {name}:", block(text)]
