"""A model that knows a few facts, adds numbers, and otherwise makes small talk."""

import random
import re

from . import knobs

FACTS = {
    "capital of france": "Paris",
    "capital of japan": "Tokyo",
    "capital of italy": "Rome",
}
WORDS = re.findall(
    r"\w+",
    "a small engine serves each request in turn and then waits for the next one while its "
    "team builds checks measures and ships new images to people who run them every day",
)


def generate(prompt, limit, ignore_eos):
    chance = random.Random(prompt)
    if knobs.FAULT == "garbage":
        return [chr(chance.randrange(0x2500, 0x2600)) for _ in range(limit)]
    words = [answer(prompt), *chance.choices(WORDS, k=limit if ignore_eos else 7)]
    return [f" {word}" for word in words[:limit]]


def answer(prompt):
    question = prompt.strip().split("\n\n")[-1].lower()
    for cue, fact in FACTS.items():
        if cue in question:
            return fact
    return str(sum(map(int, re.findall(r"\d+", question))))


def top_logprobs(token):
    return {token: -0.1, " perhaps": -3.0, " maybe": -4.0}
