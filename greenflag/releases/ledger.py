"""One engine's records in the registry.

Each record has a tag of its own, so writers never meet and nothing is ever replaced. The tags say
enough to find the latest release and the withdrawn ones from one listing.
"""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from greenflag.errors import Inconclusive, Refused
from greenflag.releases.records import MEDIA_TYPE, Checked, Nightly, Release, Stored, Withdrawal
from greenflag.services.registry import PARALLEL, Image, Registry

VOLUME = 5000
"""Records under one image name. Artifact Registry lists 10,000 tags and drops the rest."""
SHORT = 12

Kind = TypeVar("Kind", bound=Stored)


class Entry(NamedTuple):
    """A release, as its record's tag describes it. Entries sort from oldest to latest."""

    order: tuple[int, int]
    commit: str
    digest: str
    content: str
    record: Image

    def matches(self, name: str) -> bool:
        """Whether `name` is this release's tag, digest or commit."""
        word = re.split("[-:]", name)[-1][:SHORT]
        own = self.digest if "sha256:" in name else self.commit
        return len(word) >= 7 and own.startswith(word)


def read_record(registry: Registry, image: Image, kind: type[Kind]) -> Kind:
    try:
        return kind.model_validate_json(registry.read(image))
    except ValidationError as error:
        raise Inconclusive(
            f"The record {image} cannot be read: {error.errors()[0]['msg']}. "
            "If a newer greenflag wrote it, upgrade this one."
        ) from error


def write_record(registry: Registry, image: Image, record: Stored) -> str:
    return registry.write(image, MEDIA_TYPE, record.model_dump_json().encode())


class Ledger:
    """What was on record when it was first asked."""

    def __init__(self, registry: Registry, repository: str) -> None:
        self.registry = registry
        self.images = Image(repository)

    @cached_property
    def releases(self) -> list[Entry]:
        """One for each commit, the latest first, withdrawn or not."""
        by_commit: dict[str, Entry] = {}
        for entry in sorted(
            (
                Entry((int(run), int(time)), commit, digest, content, record)
                for record, (run, time, commit, digest, content) in self._tagged("release")
            ),
            key=lambda entry: entry[:2],
        ):
            by_commit.setdefault(entry.commit, entry)
        return list(reversed(by_commit.values()))

    @cached_property
    def good(self) -> list[Entry]:
        return [entry for entry in self.releases if entry.content not in self._withdrawals]

    @property
    def latest(self) -> Entry | None:
        return self.good[0] if self.good else None

    def find(self, name: str) -> Entry | None:
        return next((entry for entry in self.releases if entry.matches(name)), None)

    def named(self, name: str) -> Entry:
        if entry := self.find(name):
            return entry
        raise Refused(
            f"{self.images.repository} has no release {name!r}. "
            "`greenflag releases list` shows the tags."
        )

    def release(self, entry: Entry) -> Release:
        return read_record(self.registry, entry.record, Release)

    def read(self, entries: Iterable[Entry]) -> list[Release]:
        with ThreadPoolExecutor(PARALLEL) as pool:
            return list(pool.map(self.release, entries))

    def withdrawal(self, content: str) -> Withdrawal | None:
        record = self._withdrawals.get(content)
        return read_record(self.registry, record, Withdrawal) if record else None

    def results(self, release: Release) -> dict[str, Checked]:
        """The last result of each of a release's checks, nightly ones included."""
        found = dict(release.checks)
        for record in self._nightlies.get(release.content, ()):
            found |= read_record(self.registry, record, Nightly).checks
        return found

    @property
    def checked_nightly(self) -> list[Entry]:
        return [entry for entry in self.good if entry.content in self._nightlies]

    def append(self, record: Release | Nightly | Withdrawal) -> None:
        if isinstance(record, Release):
            (run, time), digest = record.order, record.digest.removeprefix("sha256:")
            start = f"release-{run}-{time}-{record.commit[:SHORT]}-{digest[:SHORT]}"
        else:
            kind = "nightly" if isinstance(record, Nightly) else "withdrawal"
            start = f"{kind}-{record.written:%Y%m%d%H%M%S%f}"
        tag = f"{start}-{record.content}"
        write_record(self.registry, self._volume(len(self._volumes)).at(tag), record)

    @cached_property
    def _withdrawals(self) -> dict[str, Image]:
        return {content: record for record, (_, content) in self._tagged("withdrawal")}

    @cached_property
    def _nightlies(self) -> dict[str, list[Image]]:
        found: dict[str, list[Image]] = {}
        for record, (_, content) in sorted(self._tagged("nightly"), key=lambda each: each[1]):
            found.setdefault(content, []).append(record)
        return found

    @cached_property
    def _volumes(self) -> list[list[str]]:
        volumes: list[list[str]] = []
        while not volumes or len(volumes[-1]) >= VOLUME:
            volumes.append(self.registry.tags(self._volume(len(volumes) + 1)))
        return volumes

    def _volume(self, number: int) -> Image:
        return Image(f"{self.images.repository}-records-{number}")

    def _tagged(self, kind: str) -> list[tuple[Image, list[str]]]:
        return [
            (volume.at(tag), tag.split("-")[1:])
            for volume, tags in zip(map(self._volume, count(1)), self._volumes, strict=False)
            for tag in tags
            if tag.startswith(f"{kind}-")
        ]
