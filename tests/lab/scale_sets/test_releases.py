"""One tag a commit, and what people are told about it."""

import pytest

from greenflag.releases.ledger import Ledger
from greenflag.services.registry import Registry
from tests.support.lab import CHECK, ENGINE, MARKS

pytestmark = [*MARKS, pytest.mark.xdist_group("scale-sets")]

# Where any of it were run, the job would print 42 after the word.
BRANCH = "fix/\"'$(echo${IFS}ran$((6+36)))`id`${{github.token}}<!channel>é漢"
SUBJECT = "\"' $(echo ran$((6+36))) `id` ${{ github.token }} <!channel> é漢 ::error::x"


def latest(site, monkeypatch):
    registry = site.lab.registry
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(site.lab.certificate))
    client = Registry(registry.address, lambda: (registry.username, registry.password))
    images = f"{registry.address}/acme/gf-lab-{ENGINE}-releases/{ENGINE}"
    return Ledger(client, images).latest.commit


def test_a_branchs_name_and_a_subject_stay_text(site):
    branch = site.push(SUBJECT, BRANCH).wait()
    assert branch.conclusion == "success", str(branch)
    assert (branch.jobs["release"].conclusion, site.tag(branch)) == ("skipped", None)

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
    tags = lab.releases(site.stack, ENGINE)
    assert [rerun().conclusion, rerun().conclusion] == ["success"] * 2
    assert len(messages) == sent + 1
    assert lab.releases(site.stack, ENGINE) == tags
