"""The release step, on a real registry."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pytest_httpserver import HTTPServer

from greenflag.clients.registry import Image
from greenflag.errors import Inconclusive, RunnerFault, UserError
from greenflag.runtime.steps.releasing.release import release
from greenflag.runtime.steps.releasing.withdraw import withdraw
from tests.support.releases import HOSTILE, outputs, summary

pytestmark = pytest.mark.lab


def test_a_verified_digest_gets_its_commits_tag_and_is_announced_everywhere(pipeline):
    pipeline.ship(speed=90)
    push = pipeline.check(pipeline.build(subject="Fuse the kernels"))
    job = pipeline.release(push)

    assert pipeline.tags[push.tag] == push.digest
    assert outputs(job)["tag"] == push.tag
    address = f"{pipeline.plan.image('releases')}:{push.tag}@{push.digest}"
    headline = f"Released tiny {push.tag}, verified on NVIDIA B200"
    for text in (pipeline.messages[-1], summary(job)):
        for part in (headline, "Fuse the kernels", "acme/small", "driver 580.65", "90.0 → 100.0"):
            assert part in text
        assert f"docker pull {address}\n" in text
        assert f"docker run --env=DO_NOT_TRACK=1 {address}\n" in text
    assert pipeline.sent(f"/statuses/{push.commit}") == [
        {
            "state": "success",
            "context": "greenflag/prod/tiny/release",
            "description": headline,
            "target_url": f"https://github.com/acme/tiny/actions/runs/{push.run}",
        }
    ]


def test_without_a_real_gpu_nothing_says_verified(pipeline):
    push = pipeline.check(pipeline.build(), real_gpu=False)
    job = pipeline.release(push)
    for text in (*pipeline.messages, summary(job), json.dumps(pipeline.sent("/statuses"))):
        assert "without a real GPU" in text
        assert "verified" not in text.lower()


@pytest.mark.parametrize("outcome", ["fail", "inconclusive", None])
def test_only_a_pass_is_released(pipeline, outcome):
    push = pipeline.build()
    if outcome:
        pipeline.check(push, outcome=outcome)
    with pytest.raises(UserError, match="small"):
        pipeline.release(push)
    assert (pipeline.tags, pipeline.messages) == ({}, [])


def test_every_check_on_push_must_pass_but_no_nightly_one(pipeline_with):
    pipeline = pipeline_with(small={}, second={}, large={"nightly": True})
    push = pipeline.check(pipeline.build())
    with pytest.raises(UserError, match="Check second has not passed"):
        pipeline.release(push)
    pipeline.release(pipeline.check(push, "second"))
    assert list(pipeline.latest.checks) == ["small", "second"]


def test_what_does_not_belong_to_this_commit_and_branch_is_refused(pipeline):
    unchecked, other = pipeline.build(), pipeline.check(pipeline.build())
    on_branch = pipeline.check(pipeline.build(branch="topic"))
    pipeline.branch.push(on_branch.commit)
    for push, cause in (
        (replace(unchecked, needs=other.needs), "for another image or branch"),
        (replace(on_branch, branch="main"), "for another image or branch"),
        (replace(other, commit=unchecked.commit), f"built from commit {other.commit}"),
        (on_branch, "Only the branch main"),
    ):
        with pytest.raises(UserError, match=cause):
            pipeline.release(push)
    assert pipeline.tags == {}


def test_a_verdict_under_other_settings_does_not_count(pipeline, pipeline_with):
    push = pipeline.check(pipeline.build())
    stricter = pipeline_with(small={"speed": {"maxSlowdown": 1}}).plan
    pipeline.plan = pipeline.plan.model_copy(update={"checks": stricter.checks})
    with pytest.raises(UserError, match="has not passed"):
        pipeline.release(push)


def test_releasing_a_commit_again_moves_nothing_and_announces_once(pipeline):
    first = pipeline.ship("same")
    pipeline.release(first)
    rebuilt = pipeline.check(pipeline.build("same", commit=first.commit))
    newer = pipeline.ship()
    assert rebuilt.digest != first.digest
    assert outputs(pipeline.release(rebuilt))["tag"] == first.tag

    assert pipeline.tags == {first.tag: first.digest, newer.tag: newer.digest}
    assert len(pipeline.messages) == 2
    assert pipeline.latest.tag == newer.tag


def test_the_newer_push_stays_the_latest_when_the_older_finishes_last(pipeline):
    pipeline.ship()
    older, newer = pipeline.check(pipeline.build()), pipeline.check(pipeline.build())
    pipeline.release(newer)
    pipeline.release(older)
    assert pipeline.tags[older.tag] == older.digest
    assert pipeline.compare().baseline.tag == pipeline.latest.tag == newer.tag
    assert f"A newer commit stays the latest: `{newer.tag}`" in pipeline.messages[-1]


def test_releases_at_the_same_moment_lose_no_record_and_move_no_tag(pipeline):
    pipeline.ship()
    pushes = [pipeline.check(pipeline.build()) for _ in range(3)]
    twin = pipeline.check(pipeline.build(commit=pushes[-1].commit))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pipeline.release, [*pushes, twin]))
    ledger = pipeline.ledger
    assert {each.tag: each.digest for each in ledger.read(ledger.releases)} == pipeline.tags
    assert len(pipeline.tags) == 5


def cut_short(pipeline):
    """A push whose release job wrote its tag, but no record."""
    push = pipeline.check(pipeline.build())
    pipeline.front.fail(500, pattern="PUT .*-records-1/manifests")
    with pytest.raises(RunnerFault, match="answered 500"):
        pipeline.release(push)
    pipeline.front.faults.clear()
    return push


def test_a_job_cut_short_after_the_tag_is_finished_by_its_rerun(pipeline):
    pipeline.ship()
    pipeline.release(push := cut_short(pipeline))
    assert (pipeline.latest.digest, pipeline.tags[push.tag]) == (push.digest, push.digest)


def test_after_a_job_cut_short_another_build_of_the_commit_gets_a_tag_of_its_own(pipeline):
    pipeline.ship()
    push = cut_short(pipeline)
    pipeline.release(rebuilt := pipeline.check(pipeline.build(commit=push.commit)))
    assert pipeline.latest.tag == f"{push.tag}-{rebuilt.digest[7:15]}"
    assert pipeline.tags[pipeline.latest.tag] == rebuilt.digest
    assert pipeline.tags[push.tag] == push.digest


def test_a_tag_with_no_record_can_be_withdrawn_and_holds_the_releases_after_it(pipeline):
    good, orphan = pipeline.ship(), cut_short(pipeline)
    pipeline.ship()
    withdraw(pipeline.job(orphan), orphan.tag, "wrong answers")
    assert pipeline.latest.tag == good.tag
    assert pipeline.sent(f"/statuses/{orphan.commit}")[-1]["state"] == "failure"
    with pytest.raises(UserError, match=f"was withdrawn as {orphan.tag}"):
        pipeline.release(orphan)


def test_a_commit_built_again_with_a_new_base_image_is_a_new_release(pipeline):
    first = pipeline.ship("old base")
    # "Re-run all jobs" keeps the run's id.
    rebuilt = replace(pipeline.build("new base", commit=first.commit), run=first.run)
    with pytest.raises(UserError, match="has not passed"):
        pipeline.release(rebuilt)
    tag = outputs(pipeline.release(pipeline.check(rebuilt)))["tag"]
    assert pipeline.tags == {first.tag: first.digest, tag: rebuilt.digest}
    assert pipeline.latest.tag == tag
    assert f"Released tiny {tag}" in pipeline.messages[-1]

    withdraw(pipeline.job(first), tag, "the new base image is broken")
    assert pipeline.latest.tag == first.tag


def test_a_history_with_no_commit_in_common_drops_every_release(pipeline):
    old = pipeline.ship()
    pipeline.branch.head = None
    new = pipeline.ship()
    assert pipeline.latest.checks["small"].verdict.baseline == old.digest
    ledger = pipeline.ledger
    assert [entry.commit for entry in ledger.good()] == [new.commit[:12]]


def test_only_the_first_release_has_no_baseline(pipeline):
    first, second = pipeline.check(pipeline.build()), pipeline.check(pipeline.build())
    pipeline.release(first)
    with pytest.raises(Inconclusive, match="ran before the first release"):
        pipeline.release(second)
    pipeline.release(pipeline.check(second))
    assert ["no baseline" in text for text in pipeline.messages] == [True, False]


def test_a_comparison_with_a_release_that_was_since_withdrawn_is_inconclusive(pipeline):
    pipeline.ship()
    bad = pipeline.ship()
    push = pipeline.check(pipeline.build())
    withdraw(pipeline.job(bad), bad.tag, "slow")
    with pytest.raises(Inconclusive, match="has since been withdrawn"):
        pipeline.release(push)


def test_with_the_webhook_down_the_release_stands_and_a_rerun_sends(pipeline, httpserver):
    push = pipeline.check(pipeline.build())
    httpserver.expect_request("/down/secret-path").respond_with_data("", status=503)
    with HTTPServer("127.0.0.1") as stopped:
        gone = stopped.url_for("/secret-path")
    for url in (httpserver.url_for("/down/secret-path"), gone):
        job = pipeline.job(push, GREENFLAG_WEBHOOK_URL=url)
        with pytest.raises(RunnerFault, match=r"chat message was not sent.*record stands") as sent:
            release(job, push.digest)
        assert "[!WARNING]\n> The chat message was not sent" in summary(job)
        assert "secret-path" not in summary(job) + str(sent.value)
        assert outputs(job)["tag"] == pipeline.latest.tag == push.tag
    assert pipeline.sent("/statuses")
    pipeline.release(push)
    assert len(pipeline.messages) == 1


def test_github_is_retried_and_when_it_stays_down_chat_still_hears(pipeline, httpserver):
    statuses = re.compile("/repos/.*/statuses/")
    for status in (502, 429):
        httpserver.expect_oneshot_request(statuses).respond_with_data("", status)
    pipeline.ship()
    assert len(pipeline.sent("/statuses")) == 1

    push = pipeline.check(pipeline.build())
    for _ in range(6):
        httpserver.expect_oneshot_request(statuses).respond_with_data("", 500)
    with pytest.raises(RunnerFault, match=r"commit status was not sent\. GitHub answered 500"):
        pipeline.release(push)
    assert push.tag in pipeline.messages[-1]


def test_nothing_is_released_while_github_cannot_say_what_the_branch_holds(pipeline):
    push = pipeline.check(pipeline.build())
    with pytest.raises(RunnerFault, match="GitHub answered 500 to GET"):
        release(pipeline.job(push, GITHUB_TOKEN="expired"), push.digest)
    assert pipeline.tags == {}


def test_a_release_rides_out_registry_errors(pipeline):
    push = pipeline.check(pipeline.build())
    patterns = ("GET /token", "POST .*uploads", "PUT .*manifests", "GET .*tags/list", "GET .*blobs")
    faults = [pipeline.front.fail(503, 2, pattern) for pattern in patterns]
    faults.append(pipeline.front.fail(429, 1, "HEAD"))
    pipeline.release(push)
    assert all(fault.hits == fault.times for fault in faults)
    assert pipeline.tags == {push.tag: push.digest}


def test_a_registry_that_stays_down_is_named_and_leaves_no_tag(pipeline):
    push = pipeline.check(pipeline.build())
    fault = pipeline.front.fail(503, pattern="PUT .*releases/tiny/manifests")
    with pytest.raises(RunnerFault, match=f"{pipeline.front.address} answered 503 to PUT"):
        pipeline.release(push)
    assert fault.hits == 6
    assert (pipeline.tags, pipeline.latest) == ({}, None)


def test_a_hostile_subject_stays_text(pipeline):
    push = pipeline.check(pipeline.build(subject=HOSTILE))
    job = pipeline.release(push)
    assert pipeline.latest.subject == HOSTILE
    assert pipeline.registry.digest(Image(pipeline.plan.image("releases"), push.tag))
    assert "<" not in pipeline.messages[0]
    for text in (pipeline.messages[0], summary(job)):
        (line,) = (line for line in text.splitlines() if "pwned" in line)
        assert re.fullmatch(r"Commit \w+: `[^`\x1b]*日本語[^`\x1b]*`", line)
