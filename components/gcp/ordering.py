"""Outputs that carry their own ordering, so that a caller needs no `depends_on`."""

from collections.abc import Iterable
from typing import TypeVar

import pulumi

T = TypeVar("T")


def after(value: pulumi.Output[T], resources: Iterable[pulumi.CustomResource]) -> pulumi.Output[T]:
    """`value`, once the resources exist. Whatever uses it is deleted before they are.

    It waits on URNs, not ids: those are known in a preview, so adding a resource here does not
    make the value unknown and show its users as changed. Never give it to a property that forces
    replacement: the engine would replace the property's owner along with any of these resources.
    """
    urns = (each.urn for each in resources)
    return pulumi.Output.all(*urns).apply(lambda _: value)
