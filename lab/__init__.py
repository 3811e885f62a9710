"""A test rig: real Docker, Kubernetes and registry on this machine, with thin stand-ins between."""
