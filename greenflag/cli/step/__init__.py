"""`greenflag step`: each module here is one step of the workflow."""

from greenflag.cli import LazyGroup

command = LazyGroup(
    "step",
    __name__,
    {
        "build": "Build the checkout and push it as a candidate",
        "smoke": "Prove, without a GPU, that a candidate holds this commit",
        "reuse": "Find the checks that this content has already passed",
        "wake": "Hold a GPU node and fetch what a check needs, while the build runs",
        "check": "Run one check of a candidate on this runner's GPUs",
        "release": "Copy a verified candidate to its release tag, and announce it",
        "nightly": "Record and announce the nightly checks",
        "withdraw": "Record and announce a withdrawal",
        "clear": "Record and announce that a held release has the fix",
        "branch": "Record which released commits a force-push has dropped",
        "gate": "Sum up a run, as its required check",
    },
    help="Run one step of an engine's workflow. By hand, run it in a checkout of the fork.",
)
