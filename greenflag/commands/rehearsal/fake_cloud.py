"""Keeps the resources that the fake providers have created, as the real services would."""

import threading
from collections import Counter
from dataclasses import dataclass, field

from greenflag.audit.properties import Props
from greenflag.errors import UserError


@dataclass
class FakeResource:
    """One resource at a fake service."""

    address: str
    """Its unique path at the service."""
    parents: list[str] = field(default_factory=list)
    """Addresses that must exist first."""
    outputs: Props = field(default_factory=dict)
    """What the service adds to the inputs. It includes `id` if that is not the address."""
    type: str = ""
    inputs: Props = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.outputs.get("id", self.address))


class FakeCloud:
    """All resources at the fake services. It outlives a stack, so retained resources stay in it.

    By default it starts empty, and refuses a resource whose parent does not exist. With
    `assume_existing`, whatever the program refers to and never creates is taken to exist already.
    """

    def __init__(self, *, assume_existing: bool = False) -> None:
        self.assume_existing = assume_existing
        self.resources: dict[str, FakeResource] = {}
        self.deletions: Counter[str] = Counter()
        self.assumed: dict[str, str] = {}
        """The addresses that were taken to exist, each with the first resource that needed it."""
        self._lock = threading.Lock()

    def __contains__(self, address: str) -> bool:
        return address in self.resources

    def of_type(self, type: str) -> list[FakeResource]:
        with self._lock:
            return [each for each in self.resources.values() if each.type == type]

    def add(self, resource: FakeResource, *, overwrite: bool = False) -> None:
        """Stores a resource. Raises UserError if a parent is missing or the address is taken."""
        address = resource.address
        with self._lock:
            missing = [parent for parent in resource.parents if parent not in self]
            if missing and not self.assume_existing:
                raise UserError(f"404: {address} needs {missing[0]}, which does not exist")
            if address in self.assumed:
                raise UserError(
                    f"404: {self.assumed[address]} needs {address}, which the program creates "
                    "only later. Pass it as an output, or add depends_on."
                )
            if address in self and not overwrite:
                raise UserError(f"409: {address} already exists")
            for parent in missing:
                self.assumed.setdefault(parent, address)
            self.resources[address] = resource

    def children(self, address: str) -> list[FakeResource]:
        with self._lock:
            return [each for each in self.resources.values() if address in each.parents]

    def remove(self, address: str) -> None:
        """Deletes a resource and its children, as deleting a namespace deletes its objects."""
        for child in self.children(address):
            self.remove(child.address)
        with self._lock:
            if self.resources.pop(address, None):
                self.deletions[address] += 1
