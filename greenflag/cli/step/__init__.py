"""`greenflag step`: each module here is one step of the workflow."""

from greenflag.cli import LazyGroup

command = LazyGroup(
    "step",
    __name__,
    {
        "build": "Build the checkout and push it as a candidate",
        "smoke": "Prove, without a GPU, that a candidate holds this commit",
        "reuse": "Find the checks that this content has already passed",
        "prewarm": "Fetch what a check needs while the build runs",
        "check": "Run one check of a candidate on this runner's GPUs",
        "release": "Copy a verified candidate to its release tag",
        "announce": "Announce a release",
        "gate": "Sum up a run, as its required check",
        "rerun": "Rerun the jobs of a run that its runners failed",
        "withdraw": "Withdraw a release",
    },
    help="Run one step of an engine's workflow. By hand, run it in a checkout of the fork.",
)
