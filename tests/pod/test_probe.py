import pytest

from greenflag.errors import RunnerFault
from greenflag.pod import probe
from greenflag.pod.handover import Handover

GOOD = "GPU-a, NVIDIA B200, 580.65.06, 183359, 4, 0"


@pytest.fixture
def run(tmp_path, monkeypatch, pod):
    """Probes with an nvidia-smi that gives these answers in turn, and repeats the last."""
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setattr(probe, "HANDOVER", tmp_path / "handover.json")
    monkeypatch.setattr(probe, "KERNEL_DRIVER", tmp_path / "kernel")

    def run(*answers, code=0, patience=0, **changes):
        script = tmp_path / "nvidia-smi"
        script.write_text(
            f"#!/bin/sh\n[ -e {tmp_path}/asked ] && echo '{answers[-1]}' || echo '{answers[0]}'\n"
            f": >{tmp_path}/asked; exit {code}\n"
        )
        script.chmod(0o755)
        monkeypatch.setattr(probe, "this_pod", lambda: pod._replace(**{"gpus": 1} | changes))
        return probe.probe(patience)

    return run


def test_gpus_are_real_only_with_a_kernel_driver_behind_them(run, tmp_path):
    report = run(GOOD)
    assert (report.uuids, report.model, report.driver) == (("GPU-a",), "NVIDIA B200", "580.65.06")
    assert not report.real
    (tmp_path / "kernel").touch()
    assert run(GOOD).real


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (f"{GOOD}\n{GOOD.replace('GPU-a', 'GPU-b')}", "has 1 GPUs but sees GPU-a, GPU-b"),
        ("", "sees none"),
        (GOOD.replace("B200", "GB200"), "GPU-a is a NVIDIA GB200, not a b200"),
        (GOOD.replace(" 4,", " 156000,"), "GPU-a has 156000 of 183359 MiB in use"),
        (GOOD.replace(" 4, 0", " 4, 2"), "GPU-a has 2 uncorrected ECC errors"),
        (GOOD.replace(" 4, 0", " 4, [GPU requires reset]"), "GPU requires reset"),
        ("Unable to determine the device handle", "Unable to determine"),
    ],
)
def test_a_bad_gpu_is_the_runners_fault_and_is_named(run, answer, cause):
    with pytest.raises(RunnerFault, match=f"node-7.*{cause}"):
        run(answer)


def test_a_failing_nvidia_smi_is_the_runners_fault(run):
    with pytest.raises(RunnerFault, match="nvidia-smi failed on node node-7"):
        run(GOOD, code=15)


def test_a_failed_hand_over_is_the_runners_fault(run, tmp_path):
    Handover.failed("No driver is mounted.").write(tmp_path / "handover.json")
    with pytest.raises(RunnerFault, match="No driver is mounted"):
        run(GOOD)


def test_memory_of_the_previous_job_is_given_time_to_be_freed(run):
    assert run(GOOD.replace(" 4,", " 156000,"), GOOD, patience=30).devices[0].used_mib == 4


def test_a_shared_gpu_may_hold_neighbours_memory_or_hide_its_figures(run):
    assert run(GOOD.replace(" 4,", " 156000,"), sharing="time-slicing").uuids == ("GPU-a",)
    hidden = (
        "GPU-a, NVIDIA B200, 580, [Insufficient Permissions], [Insufficient Permissions], [N/A]"
    )
    assert run(hidden, sharing="mig").uuids == ("GPU-a",)


def test_by_hand_and_without_a_gpu_it_only_reports(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    report = probe.probe()
    assert (report.devices, report.real) == ((), False)
