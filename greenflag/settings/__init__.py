"""A stack's settings, parsed once into frozen models. Nothing here uses the network."""
