"""The parts of `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`."""

STACK = "pulumi:pulumi:Stack"


def type_of(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2]


def name_of(urn: str) -> str:
    return urn.split("::", 3)[3]
