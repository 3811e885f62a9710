"""What people are told. A message is Markdown that GitHub and chat services read alike."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenflag.clients.registry import Image
from greenflag.runtime.checks import report
from greenflag.runtime.checks.verdict import Verdict
from greenflag.runtime.releases.records import (
    CheckRecord,
    Decision,
    Hold,
    Nightly,
    Release,
    Withdrawal,
)
from greenflag.text import printable

MAX_QUOTE = 300
MAX_NAMED = 10
TREND = 5


@dataclass(frozen=True)
class Announcement:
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


def claim(checks: Mapping[str, CheckRecord]) -> str:
    subjects = [checked.verdict.subject for checked in checks.values()]
    if not subjects:
        return "with no check on push"
    if not all(subject.real_gpu for subject in subjects):
        return "checked without a real GPU"
    return f"verified on {', '.join(sorted({str(each.conditions.gpu) for each in subjects}))}"


def released(
    engine: str, images: Image, release: Release, earlier: Sequence[Release], latest: str
) -> Announcement:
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
        lines.append(block(checked.command_for(pinned)))
    lines += [release.run_url] if release.run_url else []
    return Announcement(f"Released {engine} {release.tag}, {claim(release.checks)}", tuple(lines))


def held(
    engine: str, release: Release, holds: Sequence[Hold], latest: Image | None
) -> Announcement:
    lines = [f"Commit {release.commit[:12]}: {code(release.subject)}"]
    for hold in holds[:MAX_NAMED]:
        cause = f"failed the nightly check {hold.check}" if hold.check else "was withdrawn"
        lines.append(f"It passed its checks, but follows {hold.tag}, which {cause}.")
    if all(hold.check for hold in holds):
        lines.append("A pass in the next nightly run ends the hold.")
    lines += [_how_to_clear(engine, release.tag), *_latest_lines(latest)]
    lines += [release.run_url] if release.run_url else []
    return Announcement(f"Held: {engine} {release.tag}. Do not use it yet", tuple(lines))


def nightly(
    engine: str, night: Nightly, missing: Sequence[str], latest: Image | None
) -> Announcement:
    lines = [line for name, c in night.checks.items() for line in _check_lines(name, c, ())]
    lines += [f"Check {name}: no verdict, because its runners failed" for name in missing]
    if night.failed:
        result = "did not pass. Stop using it"
        lines.append("Later releases are held until one passes, or until someone clears one.")
    elif night.passed and not missing:
        result = f"passed, {claim(night.checks)}"
    else:
        result = "did not pass"
        lines.append("This decides nothing, and the next nightly run tries again.")
    lines += _latest_lines(latest)
    return Announcement(f"Nightly checks of {engine} {night.tag} {result}", tuple(lines))


def withdrawn(
    engine: str,
    withdrawal: Withdrawal,
    twins: Sequence[str],
    later: Sequence[str],
    latest: Image | None,
) -> Announcement:
    """`twins` and `later` are commits."""
    lines = [_decided(withdrawal.decision)]
    if twins:
        lines.append(f"The same image was released for these commits too: {_named(twins)}")
    if later:
        lines.append(f"The later releases of these commits may share its fault: {_named(later)}")
    lines += [f"Later releases are held. {_how_to_clear(engine, 'TAG')}", *_latest_lines(latest)]
    return Announcement(f"Withdrawn: {engine} {withdrawal.tag}. Stop using it", tuple(lines))


def cleared(
    engine: str, release: Release, decision: Decision, latest: Image | None
) -> Announcement:
    lines = [_decided(decision), *_latest_lines(latest)]
    return Announcement(f"Cleared: {engine} {release.tag}, {claim(release.checks)}", tuple(lines))


def branch_moved(
    engine: str, dropped: Sequence[str], restored: Sequence[str], latest: Image | None
) -> Announcement:
    """`dropped` and `restored` are commits."""
    lines = [f"No longer on it, so not the latest: {_named(dropped)}"] if dropped else []
    lines += [f"On it again: {_named(restored)}"] if restored else []
    lines += _latest_lines(latest)
    return Announcement(f"The release branch of {engine} was rewritten", tuple(lines))


def _decided(decision: Decision) -> str:
    return f"By {code(decision.by)}: {code(decision.reason)}"


def _named(commits: Sequence[str]) -> str:
    more = len(commits) - MAX_NAMED
    return ", ".join(commits[:MAX_NAMED]) + (f" and {more} more" if more > 0 else "")


def _latest_lines(latest: Image | None) -> list[str]:
    if latest is None:
        return ["No good release is left."]
    return ["The latest good release is now:", block(f"docker pull {latest}")]


def _how_to_clear(engine: str, tag: str) -> str:
    command = code(f"greenflag releases clear {engine} {tag} --reason TEXT")
    return f"To say that a release has the fix: {command}"


def _check_lines(name: str, checked: CheckRecord, history: Sequence[Verdict]) -> list[str]:
    lines = report.summary(checked.verdict)
    for metric in checked.verdict.metrics:
        before = [m.value for each in history for m in each.metrics if m.name == metric.name]
        if metric.headline and before:
            values = " → ".join(f"{value:,.1f}" for value in (*before[-TREND:], metric.value))
            lines.append(f"{metric.name} over recent releases: {values}")
    if checked.released_since:
        since = ", ".join(checked.released_since)
        lines.append(f"Not compared directly with what was released during its run: {since}")
    if checked.reused_from:
        lines.append(f"Not run again: the image has the same content as {checked.reused_from}")
    if waiver := checked.without_baseline:
        lines.append(f"{waiver.by} accepted that there is no baseline: {waiver.reason}")
    # Model names, reasons and a server's own words are all in here.
    text = "\n".join(textwrap.shorten(line, MAX_QUOTE) for line in lines)
    return [f"Check {name}:", block(text)]
