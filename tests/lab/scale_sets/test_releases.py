"""Tags, the latest release, the required check, and what people are told."""

import pytest

from greenflag.clients.registry import RegistryClient
from greenflag.runtime.releases.ledger import Ledger
from tests.support.lab import CHECK, ENGINE, MARKS

pytestmark = [*MARKS, pytest.mark.xdist_group("scale-sets")]

REQUIRED = f"gf-lab-{ENGINE}"

# Where any of it were run, the job would print 42 after the word.
BRANCH = "fix/\"'$(echo${IFS}ran$((6+36)))`id`${{github.token}}<!channel>é漢"
SUBJECT = "\"' $(echo ran$((6+36))) `id` ${{ github.token }} <!channel> é漢 ::error::x"


def latest(site, monkeypatch):
    registry = site.lab.registry
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(site.lab.certificate))
    client = RegistryClient(registry.address, lambda: (registry.username, registry.password))
    images = f"{registry.address}/acme/gf-lab-{ENGINE}-releases/{ENGINE}"
    return Ledger(client, images).latest.commit


def may_merge(site, run):
    return site.lab.actions.satisfies(site.repository, run.commit, REQUIRED)


def test_a_branchs_name_and_a_subject_stay_text(site):
    branch = site.push(SUBJECT, BRANCH).wait()
    assert branch.conclusion == "success", str(branch)
    assert (branch.jobs["release"].conclusion, site.tag(branch)) == ("skipped", None)
    assert may_merge(site, branch)

    site.fork.git("checkout", "-B", "main")
    merged = site.lab.push(site.fork)
    site.assert_released(merged)
    assert merged.jobs[CHECK].conclusion == "success", "a release takes no branch's verdict"
    message = site.lab.chat.messages[-1]["text"]
    assert "$(echo ran$((6+36))) 'id' ${{ github.token }} &lt;!channel&gt; é漢" in message
    assert "checked without a real GPU" in message
    assert "ran42" not in f"{branch}{merged}{message}"
    assert "GPU-minutes" in merged.jobs["gate"].summary


def test_pushes_that_finish_out_of_order_leave_the_newer_one_the_latest(site, monkeypatch):
    site.assert_released(site.push())
    older = site.push("Older")
    older.jobs["release"].held = True
    newer = site.push("Newer")
    site.assert_released(newer)
    site.lab.actions.let_go(older.jobs["release"])
    site.assert_released(older)

    assert latest(site, monkeypatch) == newer.commit[:12]
    assert "A newer commit stays the latest" in site.lab.chat.messages[-1]["text"]

    # The same content again needs no GPU.
    site.fork.commit("Only the message differs")
    site.assert_released(same := site.lab.push(site.fork))
    assert same.jobs[CHECK].conclusion == "skipped"

    # A force-push drops that commit without waiting for the new head's build.
    site.fork.git("reset", "--hard", newer.commit)
    reset = site.lab.push(site.fork)
    assert reset.jobs["branch"].wait().conclusion == "success", str(reset)
    assert latest(site, monkeypatch) == newer.commit[:12]
    site.lab.actions.cancel(reset)
    reset.wait()


def test_a_cancelled_run_ends_without_its_gate_and_one_started_by_hand_unblocks_the_merge(site):
    actions = site.lab.actions
    push = site.push(branch="by-hand")
    actions.cancel(push)
    assert push.wait().jobs["gate"].conclusion == "skipped"
    assert not may_merge(site, push)

    by_hand = actions.dispatch(push, action="run").wait()
    assert by_hand.conclusion == "success", str(by_hand)
    assert may_merge(site, push)


def test_a_release_is_finished_by_reruns_and_never_made_twice(site):
    lab, messages = site.lab, site.lab.chat.messages
    outage = lab.registry.fail(503, pattern="PUT .*-releases/.*/manifests/")
    run = site.push().wait()
    assert (run.conclusion, site.tag(run)) == ("failure", None)
    assert "answered 503 to PUT" in run.jobs["release"].log
    assert 1 < outage.hits < 10

    def rerun():
        lab.actions.rerun(run.jobs["release"])
        return run.wait().jobs["release"]

    lab.registry.faults.clear()
    lab.chat.fail(503)
    sent = len(messages)
    assert "The chat message was not sent" in rerun().summary
    assert "its announcement was not sent" in run.jobs["gate"].summary
    assert site.tag(run) == run.jobs["build"].outputs["digest"]

    lab.chat.faults.clear()
    tags = lab.releases("lab", ENGINE)
    assert [rerun().conclusion, rerun().conclusion] == ["success"] * 2
    assert len(messages) == sent + 1
    assert lab.releases("lab", ENGINE) == tags
