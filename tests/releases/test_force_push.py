"""A commit that the release branch no longer holds is not the latest."""

import pytest

from greenflag.errors import Inconclusive, Refused
from greenflag.steps.branch import branch
from greenflag.steps.context import WORKFLOW_VERSION, Job
from greenflag.steps.release import release


def reset_to(quick, push, content=None):
    """The run that a force-push starts."""
    return quick.build(content, commit=push.commit)


def test_a_reset_takes_effect_before_the_new_head_is_built_and_can_be_undone(quick):
    first, second = quick.ship(), quick.ship()
    branch(quick.job(reset_to(quick, first)))
    assert quick.latest.tag == quick.compare().baseline.tag == first.tag
    assert f"not the latest: {second.commit[:12]}" in quick.messages[-1]
    assert f":{first.tag}\n" in quick.messages[-1]

    branch(quick.job(reset_to(quick, second)))
    assert quick.latest.tag == second.tag
    sent = len(quick.messages)
    branch(quick.job(second))
    assert len(quick.messages) == sent


def test_the_release_job_sees_a_reset_that_no_other_job_did(quick):
    first, _ = quick.ship("first"), quick.ship()
    quick.release(reset_to(quick, first, "first"))
    assert quick.latest.tag == first.tag
    assert "was rewritten" in quick.messages[-1]


def test_a_run_that_finishes_after_its_commit_was_dropped_releases_nothing(quick):
    first, dropped = quick.ship(), quick.check(quick.build())
    reset_to(quick, first)
    with pytest.raises(Refused, match="off the branch main"):
        quick.release(dropped)
    assert list(quick.tags) == [first.tag]


def test_a_reset_during_the_copy_is_seen_after_it(quick, monkeypatch):
    first, dropped = quick.ship(), quick.check(quick.build())
    copy = quick.registry.copy

    def copy_during_a_reset(source, target):
        branch(quick.job(reset_to(quick, first)))
        copy(source, target)

    monkeypatch.setattr(quick.registry, "copy", copy_during_a_reset)
    quick.release(dropped)
    assert quick.latest.tag == first.tag
    assert not any(f"Released tiny {dropped.tag}" in text for text in quick.messages)


def test_a_comparison_with_a_dropped_release_does_not_count(quick):
    first, _ = quick.ship(), quick.ship()
    reset_to(quick, first)
    with pytest.raises(Inconclusive, match="has since left the branch"):
        quick.ship()


def test_after_a_rebase_of_everything_none_is_the_latest_but_the_comparison_stays(quick):
    first, second = quick.ship(), quick.ship()
    quick.branch.head = None
    branch(quick.job(rebased := quick.build()))
    against = quick.compare()
    assert quick.latest is None
    assert (against.baseline.tag, against.reference.tag) == (second.tag, first.tag)
    quick.release(quick.check(rebased))
    assert (quick.latest.tag, quick.compare().reference.tag) == (rebased.tag, first.tag)


def test_a_release_behind_a_large_merge_is_still_on_the_branch(quick):
    first = quick.ship()
    for number in range(150):
        quick.branch.push(f"{number:012x}".ljust(40, "0"))
    branch(quick.job(quick.build()))
    assert quick.latest.tag == first.tag


def test_an_old_workflow_may_not_read_the_branch_but_releases_and_sees_a_reset(quick, monkeypatch):
    github = Job.github(None)
    monkeypatch.delattr(github, "get")
    monkeypatch.delattr(github, "read")
    old = {WORKFLOW_VERSION: "1"}
    first, second = quick.check(quick.build("first")), quick.build()
    release(quick.job(first, **old), first.digest)
    release(quick.job(quick.check(second), **old), second.digest)
    assert quick.latest.tag == second.tag

    reset = reset_to(quick, first, "first")
    release(quick.job(reset, forced=True, **old), reset.digest)
    assert quick.latest.tag == first.tag
