"""How far the candidate's next-token probabilities have moved from the baseline's."""

import asyncio
from collections.abc import Sequence
from math import exp, sqrt
from statistics import fmean, stdev

from greenflag.runtime.checks.api.client import BadReply, Client
from greenflag.runtime.checks.api.dialect import logprob_fields
from greenflag.runtime.checks.measurement import Continuation, Position
from greenflag.runtime.checks.measures.prompts import LOGPROB_PROMPTS
from greenflag.runtime.checks.verdict import Finding, Outcome

STEPS = 6
"""The first comes from the prefill kernels, the rest from the decode kernels."""
_T = 2.07
"""Student's t for a 95% interval over the 24 prompts."""


async def ask(client: Client) -> tuple[Continuation, ...]:
    replies = await asyncio.gather(
        *(client.complete(prompt, STEPS, **logprob_fields(client)) for prompt in LOGPROB_PROMPTS)
    )
    if sum(not reply.logprobs for reply in replies) > len(replies) / 2:
        raise BadReply("logprobs came with the first reply, and are missing from most others")
    return tuple(reply.logprobs[:STEPS] for reply in replies)


def judge(ours: Sequence[Continuation], theirs: Sequence[Continuation], limit: float) -> Finding:
    shifts = [_mean_shift(a, b) for a, b in zip(ours, theirs, strict=True)]
    mean, margin = fmean(shifts), _T * stdev(shifts) / sqrt(len(shifts))
    outcome: Outcome = (
        "pass" if mean + margin < limit else "fail" if mean - margin > limit else "inconclusive"
    )
    detail = (
        f"{mean:.3f} ({max(mean - margin, 0):.3f} to {mean + margin:.3f}) of next-token "
        f"probability moved; maxLogprobShift is {limit:g}"
    )
    return Finding(name="Logprobs", outcome=outcome, detail=detail)


def shift(one: Position, other: Position) -> float:
    """The least total variation distance that two lists of top tokens allow."""
    return min(1, max(_excess(one, other), _excess(other, one)))


def _excess(one: Position, other: Position) -> float:
    theirs = {token: exp(logprob) for token, logprob in other.top.items()}
    unlisted = max(0, min([1 - sum(theirs.values()), *theirs.values()]))
    return sum(max(0, exp(p) - theirs.get(token, unlisted)) for token, p in one.top.items())


def _mean_shift(ours: Continuation, theirs: Continuation) -> float:
    shifts = []
    for one, other in zip(ours, theirs, strict=False):
        shifts.append(shift(one, other))
        if one.token != other.token:
            break  # From here on they continue different texts.
    return fmean(shifts) if shifts else float(ours != theirs)
