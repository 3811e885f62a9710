"""Finds secrets in free text, in command lines and in trees of settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from greenflag.data import Location
from greenflag.settings.scanning.credentials import (
    ANY_SHAPE,
    SECRET,
    find_credential,
    is_harmless,
    is_named_secret,
    looks_random,
)

BY_NAME = "what its name says is a secret"
NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,100})"
FLAG = r"(?<![\w.-])(?P<name>--[\w.-]{1,100})"
QUOTE = r"\\?[\"']"
"""JSON within JSON has a backslash before each quote."""
LABELS = [
    re.compile(pattern)
    for pattern in (
        rf"{NAME}=(?!=)",  # NAME=value, --flag=value, and ?name=value in a URL.
        rf"{NAME}[ \t]+=[ \t]*(?={QUOTE})",  # Python and TOML.
        rf"{NAME}{QUOTE}\s*:\s*(\[\s*(?={QUOTE}))?",  # JSON.
        rf"{NAME}:[ \t]+",  # YAML and HTTP headers.
        r"(?<![\w.-])(?P<name>(?i:x-[\w-]{1,100}|authorization)):(?!\s)",  # Headers need no space.
        rf"\bconfig(ure)? set[ \t]+{NAME}[ \t]+",  # The aws, npm and pip commands.
        rf"{FLAG}([ \t]+|{QUOTE},\s*)(?!\s|({QUOTE})?-)",  # A flag in a script or a JSON list.
        rf"\bENV[ \t]+{NAME}[ \t]+",  # A Dockerfile's older form.
    )
]
"""The ways in which text gives a name to the value that follows."""
VALUE = re.compile(
    rf"(?P<quote>{QUOTE})(?P<quoted>.{{0,4096}}?)(?<!\\)(?P=quote)"
    r"|((?i:bearer|basic|token) +)?"
    # A JSON literal ends before its closing bracket. Any other value can hold one.
    r"(?P<bare>(true|false|null|-?[\d.]{1,20})(?=[\]}])|[^\s\"'&;,]{1,4096})"
)
LOGINS = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@]{0,200}:(?!\d+/)(?P<secret>[^\s\"']{1,500}?)@(?![^\s/\"']*@)",  # In a URL.
        r"(?<![^\s=\"'])[\w.-]{1,100}:(?P<secret>[^\s/@]{1,500})@(?!sha\d)[\w.-]+:\d",  # A proxy.
        r"\bcurl\b[^\n|;&]{0,500} (-u ?|--user[ =])[\"']?[^\s:]*:(?P<secret>[^\s\"']+)",
        r"\b(sshpass|(docker|helm|oras|podman)( registry)? login)\b[^\n|;&]{0,200}? -p ?[\"']?"
        r"(?P<secret>[^\s\"']+)",
        r"\blogin\s+\S{1,200}\s+password\s+(?P<secret>[^\s\"']+)",  # A netrc file.
    )
]
"""The places where a password follows a user's name."""
TOKEN_AS_USER = re.compile(r"://(?P<secret>[^\s/:@]{1,500}):?@|\bBearer +(?P<bearer>[^\s\"']+)")
VARIABLE_MAPS = ("env", "buildArgs", "args")
"""The maps, in settings and in plans, whose keys are the user's own names for their values."""


class SecretMatch(NamedTuple):
    """The span of a secret in a text, and its kind in words for a message."""

    start: int
    end: int
    kind: str


def find_in_text(text: str) -> Iterator[SecretMatch]:
    """Yields the secrets that a shape, a login or a name gives away. They may overlap."""
    for match in ANY_SHAPE.finditer(text):
        yield SecretMatch(*match.span(), str(find_credential(match[0])))
    for pattern in LOGINS:
        for match in pattern.finditer(text):
            if not is_harmless(match["secret"]):
                yield SecretMatch(*match.span("secret"), "a password")
    for match in TOKEN_AS_USER.finditer(text):
        group = "secret" if match["secret"] else "bearer"
        if looks_random(match[group]) and not is_harmless(match[group]):
            yield SecretMatch(*match.span(group), "a token")
    for pattern in LABELS:
        for label in pattern.finditer(text):
            if value := VALUE.match(text, label.end()):
                group = "bare" if value["bare"] else "quoted"
                if is_named_secret(label["name"], value[group]):
                    yield SecretMatch(*value.span(group), BY_NAME)


def find_in_argv(argv: Sequence[str]) -> Iterator[list[SecretMatch]]:
    """Yields the secrets in each word of a command line. `NAME=value` counts as a word."""
    flag, runs_curl = "", "curl" in argv
    for word in argv:
        name, equals, value = word.partition("=")
        is_flag = word.startswith("-")
        is_login = runs_curl and flag in ("-u", "--user") and ":" in word
        if is_login and not is_harmless(word.partition(":")[2]):
            flag = ""
            yield [SecretMatch(word.index(":") + 1, len(word), "a password")]
            continue
        if flag and not is_flag and is_named_secret(flag, word):
            # The flag stays in force, since some take several values.
            yield [SecretMatch(0, len(word), BY_NAME)]
            continue
        flag = word if is_flag and not equals else ""
        if re.fullmatch(r"[\w.-]+", name) and is_named_secret(name, value):
            yield [SecretMatch(len(name) + 1, len(word), BY_NAME)]
        else:
            yield list(find_in_text(word))


def find_in_tree(value: Any, location: Location = ()) -> Iterator[tuple[Location, str]]:
    """Yields the place and the kind of each secret in settings or a plan."""
    if isinstance(value, Mapping):
        holds_variables = bool(location) and location[-1] in VARIABLE_MAPS
        for key, item in value.items():
            text = str(item) if isinstance(item, int | float) else item
            if holds_variables and is_named_secret(key, text):
                yield (*location, key), find_credential(text) or BY_NAME
            else:
                yield from find_in_tree(item, (*location, key))
    elif isinstance(value, list | tuple):
        argv = [str(item) if isinstance(item, str | int | float) else "" for item in value]
        for index, found in enumerate(find_in_argv(argv)):
            if found:
                yield (*location, index), find_credential(argv[index]) or found[0].kind
            elif not argv[index]:
                yield from find_in_tree(value[index], (*location, index))
    elif isinstance(value, str) and (first := next(find_in_text(value), None)):
        yield location, first.kind


def secrets_in(argv: Sequence[str]) -> set[str]:
    """Returns the values of the secrets in a command line."""
    pairs = zip(argv, find_in_argv(argv), strict=True)
    return {word[each.start : each.end] for word, found in pairs for each in found}


def mask(text: str) -> str:
    """Returns `text` with a marker in the place of each secret."""
    return mask_spans(text, [(each.start, each.end) for each in find_in_text(text)])


def mask_argv(argv: Sequence[str]) -> tuple[str, ...]:
    """Returns a command line with a marker in the place of each secret."""
    return tuple(
        mask_spans(word, [(each.start, each.end) for each in found])
        for word, found in zip(argv, find_in_argv(argv), strict=True)
    )


def mask_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Puts one marker in the place of each run of overlapping spans."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], SECRET]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
