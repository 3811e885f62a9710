"""The runner and sidecar images: their Dockerfiles, and the files that go into them."""
