"""The labels and annotations of runner pods, which the manifests, broker and policies share."""

STACK = "greenflag.dev/stack"
ROLE = "greenflag.dev/job"
"""`gpu`, `build` or `release` on runners, `trusted` on pods that hold the App key, or `cleaner`."""
MODE = "greenflag.dev/mode"
RUNS_ON = "greenflag.dev/runs-on"
"""Both a label and an annotation."""
ADMISSION_GATE = "greenflag.dev/admission-test"
"""The scheduling gate of a pod that is never to start."""

CREDENTIAL = "greenflag.dev/credential"
"""The runner's credential, encrypted: many can read annotations, and log collectors copy them."""
RUNNER_ID = "greenflag.dev/runner-id"
