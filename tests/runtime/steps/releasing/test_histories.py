"""Random histories through the real steps, against a model that knows where each bug is.

A bug is in the commit that was withdrawn or that failed at night, and in its descendants up to one
that was cleared or that passed. No release that has one may be the latest or the baseline.
"""

import random
from contextlib import suppress

import pytest

from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.steps.releasing.branch import branch
from greenflag.runtime.steps.releasing.clear import clear
from greenflag.runtime.steps.releasing.withdraw import withdraw


class History:
    def __init__(self, quick, seed):
        self.quick, self.random = quick, random.Random(seed)
        self.running, self.released = [], []
        self.bugs = []
        """Each as its commit, its kind, and the commits that were said to fix it."""
        self.tags = {}

    def has_bug(self, push):
        line = self.quick.branch.history(push.commit)
        return any(commit in line and not fixes & set(line) for commit, _, fixes in self.bugs)

    def on_branch(self):
        return [push for push in self.released if push.commit in self.quick.branch.history()]

    def push(self):
        push = self.quick.build()
        branch(self.quick.job(push))
        with suppress(Inconclusive):
            self.running.append(self.quick.check(push))

    def finish(self):
        if self.running:
            push = self.running.pop(self.random.randrange(len(self.running)))
            with suppress(UserError, Inconclusive):
                self.quick.release(push)
                self.released.append(push)
                self.released.sort(key=lambda each: each.run)

    def force_push(self):
        commit = self.random.choice(list(self.quick.branch.parents))
        branch(self.quick.job(self.quick.build(commit=commit)))

    def withdraw(self):
        # The first release stays good, so that most pushes have a baseline.
        if self.released[1:]:
            push = self.random.choice(self.released[1:])
            withdraw(self.quick.job(push), push.tag, "wrong")
            # To withdraw again only repeats the announcement.
            if not any(bug[:2] == (push.commit, "withdrawn") for bug in self.bugs):
                self.bugs.append((push.commit, "withdrawn", set()))

    def clear(self):
        push = self.random.choice(self.released)
        with suppress(UserError):
            clear(self.quick.job(push), push.tag, "fixed")
            self.fixed_by(push, "withdrawn", "nightly")

    def night(self):
        push = self.on_branch()[-1]
        if push is self.released[0] or any(push.commit == bug[0] for bug in self.bugs):
            return
        outcome = self.random.choice(["pass", "fail", "inconclusive"])
        self.quick.night(push, outcome)
        if outcome == "fail":
            self.bugs.append((push.commit, "nightly", set()))
        elif outcome == "pass":
            self.fixed_by(push, "nightly")

    def fixed_by(self, push, *kinds):
        for commit, kind, fixes in self.bugs:
            if kind in kinds and push.commit not in self.quick.branch.history(commit):
                fixes.add(push.commit)

    def lose_a_record(self):
        copies = [self.quick.record_tags(name) for name in ("records", "copies")]
        if twice := sorted(copies[0].keys() & copies[1].keys()):
            del self.random.choice(copies)[self.random.choice(twice)]

    def verify(self):
        latest, tags = self.quick.latest, self.quick.tags
        (push,) = (push for push in self.on_branch() if push.tag == latest.tag)
        assert not self.has_bug(push)
        assert self.quick.compare().baseline.tag == latest.tag
        # Nothing is kept back without cause: a release before every bug is good.
        bad = [each.run for each in self.released if any(each.commit == b[0] for b in self.bugs)]
        before = [each for each in self.on_branch() if all(each.run < run for run in bad)]
        assert push.run >= before[-1].run
        assert self.tags.items() <= tags.items()
        self.tags = tags


@pytest.mark.parametrize("seed", range(12))
def test_the_latest_is_on_the_branch_and_has_no_known_bug(quick, seed):
    history = History(quick, seed)
    history.released.append(quick.ship())
    weights = {
        history.push: 6,
        history.finish: 6,
        history.force_push: 1,
        history.withdraw: 1,
        history.clear: 3,
        history.night: 2,
        history.lose_a_record: 2,
    }
    for step in history.random.choices(list(weights), list(weights.values()), k=50):
        step()
        history.verify()
