"""What runs in the privileged `dind` container. Its image has Python's standard library only."""
