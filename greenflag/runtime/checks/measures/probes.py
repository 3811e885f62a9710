"""Quick probes that need no baseline. Each takes several replies to trip; none needs exact text."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Any

from greenflag.runtime.checks.api.client import Client
from greenflag.runtime.checks.api.dialect import stream_fields
from greenflag.runtime.checks.measures import prompts
from greenflag.runtime.checks.verdict import Finding, WrongOutput

_LOOP = re.compile(r"(.{1,40}?)\1{5,}", re.DOTALL)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
_GLUE = """
a all an and are as at be but by can each for from had has have he her his if in is it its not of on
one or she than that the their then they this to was were when which while who will with you your
"""
_COMMON = {*_GLUE.split(), *prompts.WORDS}
_KEPT = 4000
"""Characters of a reply that are judged and stored."""
_OPENING = 16


@dataclass(frozen=True)
class Replies:
    """Each maps prompts to what came back."""

    plain: dict[str, str]
    openings: dict[str, str]
    """The plain requests once more, cut short."""
    streamed: dict[str, str]
    chat: dict[str, str]


async def ask(client: Client, capabilities: tuple[str, ...]) -> Replies:
    async def texts(asker: Client, lengths: dict[str, int], **fields: Any) -> dict[str, str]:
        replies = await asyncio.gather(
            *(asker.complete(prompt, length, **fields) for prompt, length in lengths.items())
        )
        # A reply that is cut off may end inside a character.
        cleaned = (reply.text[:_KEPT].rstrip("\ufffd").strip() for reply in replies)
        return dict(zip(lengths, cleaned, strict=True))

    # Through the chat route, a model may think at length before it answers.
    full = dict.fromkeys(prompts.KNOWN, 512 if client.chat else 8) | dict.fromkeys(prompts.OPEN, 48)
    in_chat = (
        dict.fromkeys(prompts.OPEN[:2], 48) if "chat" in capabilities and not client.chat else {}
    )
    return Replies(
        plain=await texts(client, full),
        openings=await texts(client, dict.fromkeys(full, 8)),
        streamed=await texts(client, full, **stream_fields(capabilities)),
        chat=await texts(replace(client, chat=True), in_chat, **stream_fields(capabilities)),
    )


def judge(replies: Replies) -> tuple[list[Finding], list[WrongOutput]]:
    findings: list[Finding] = []
    wrong: list[WrongOutput] = []

    def gate(name: str, bad: dict[str, str], of: int, trips_at: int, what: str) -> None:
        outcome = "fail" if len(bad) >= trips_at else "pass"
        findings.append(Finding(name=name, outcome=outcome, detail=f"{len(bad)} of {of} {what}"))
        for prompt, output in bad.items():
            expected = replies.plain[prompt] if name == "Streaming" else prompts.KNOWN.get(prompt)
            wrong.append(
                WrongOutput(gate=name, prompt=prompt, expected=expected or "", output=output)
            )

    ways = (replies.plain, replies.streamed, replies.chat)
    total = len(replies.plain)
    missed = {p: text for way in ways for p, text in way.items() if _misses(p, text)}
    gate("Known answers", missed, len(prompts.KNOWN), 4, "easy prompts were answered wrongly")
    garbled = {p: text for way in ways for p, text in way.items() if _unreadable(p, text)}
    gate("Garbage", garbled, total, 2, "prompts got an empty or unreadable reply")
    looping = {p: text for way in ways for p, text in way.items() if loops(text)}
    gate("Repetition", looping, total, 2, "prompts got a reply that loops")

    # Batching lets honest replies part ways. It does not lose or repeat pieces, and where two
    # plain replies open alike, it seldom makes the streamed one open otherwise.
    torn = {p: text for p, text in replies.streamed.items() if _torn(text, replies.plain[p])}
    other = {
        p: text
        for p, text in replies.streamed.items()
        if replies.plain[p][:_OPENING] == replies.openings[p][:_OPENING] != text[:_OPENING]
    }
    if len(torn) >= 3:
        gate("Streaming", torn, total, 3, "streams lost or repeated text of the plain reply")
    else:
        gate("Streaming", other, total, 5, "streams disagreed with the plain reply")
    return findings, wrong


def _misses(prompt: str, text: str) -> bool:
    return prompt in prompts.KNOWN and not re.search(rf"(?i)\b{prompts.KNOWN[prompt]}\b", text)


def _unreadable(prompt: str, text: str) -> bool:
    """A broken decode kernel gives a right first token and then random ones, often all ASCII."""
    words = re.findall("[a-z]+", text.lower()) if prompt in prompts.OPEN else []
    is_salad = len(words) >= 15 and sum(word in _COMMON for word in words) < 0.06 * len(words)
    return is_salad or is_garbage(text)


def is_garbage(text: str) -> bool:
    foreign = sum(not character.isascii() for character in text)
    return not text or foreign > 0.3 * len(text) or len(_UNPRINTABLE.findall(text)) > 1


def loops(text: str) -> bool:
    return any(len(match[0]) >= max(40, len(text) / 2) for match in _LOOP.finditer(text))


def _torn(one: str, other: str) -> bool:
    """Whether one text is the other with pieces left out."""
    shorter, longer = sorted((one, other), key=len)
    rest = iter(longer)
    return len(shorter) < len(longer) and all(character in rest for character in shorter)
