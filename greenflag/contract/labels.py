"""The labels and annotations by which manifests, the broker and policies know a runner pod."""

STACK = "greenflag.dev/stack"
ROLE = "greenflag.dev/job"
"""`gpu`, `build` or `release` on runners, `trusted` on pods that hold the App key, or `cleaner`."""
MODE = "greenflag.dev/mode"
RUNS_ON = "greenflag.dev/runs-on"
"""Both a label and an annotation."""
ADMISSION_GATE = "greenflag.dev/admission-test"
"""The scheduling gate of a pod that is never to start."""

CREDENTIAL = "greenflag.dev/credential"
"""Sealed, because many may read a pod's annotations, and log collectors copy them."""
RUNNER_ID = "greenflag.dev/runner-id"
