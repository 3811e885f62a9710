"""A stack's settings, as frozen models. Nothing here uses the network.

Each section of the settings has a module, and `stack.Settings` holds them all. `reading` gets
settings from files and from Pulumi, and `scanning` finds secrets in plain text.
"""
