"""A model that knows a few facts, adds numbers, and otherwise makes small talk."""

import random
import re

from . import knobs

FACTS = {
    "France is": "Paris",
    "Japan is": "Tokyo",
    "Italy is": "Rome",
    "Wednesday,": "Thursday",
    "March,": "April",
    "6,": "7",
    "four,": "five",
    "hot is": "cold",
}
WORDS = re.findall(
    r"\w+",
    "a small engine serves each request in turn and then waits for the next one while its "
    "team builds checks measures and ships new images to people who run them every day",
)


def generate(prompt, count):
    chance = random.Random(prompt)
    if knobs.FAULT == "garbage":
        return [chr(chance.randrange(0x2500, 0x2600)) for _ in range(count)]
    return [f" {word}" for word in [answer(prompt), *chance.choices(WORDS, k=count - 1)]]


def answer(prompt):
    for cue, fact in FACTS.items():
        if prompt.rstrip().endswith(cue):
            return fact
    question = prompt.strip().split("\n\n")[-1]
    return str(sum(map(int, re.findall(r"\d+", question))))


def top_logprobs(token):
    return {token: -0.1, " perhaps": -3.0, " maybe": -4.0}
