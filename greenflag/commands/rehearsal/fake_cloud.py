"""What exists at the imagined services. It outlives a stack, so `destroy` leaves what it keeps."""

import json
import threading
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from greenflag.audit.properties import Props
from greenflag.errors import UserError


@dataclass
class FakeResource:
    address: str
    """No two things at a service can share one."""
    parents: list[str] = field(default_factory=list)
    """Addresses that must exist first."""
    outputs: Props = field(default_factory=dict)
    """What the service adds to the inputs. `id` stands here when it is not the address."""
    type: str = ""
    inputs: Props = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.outputs.get("id", self.address))


class FakeCloud:
    def __init__(self) -> None:
        self.resources: dict[str, FakeResource] = {}
        self.deletions: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __contains__(self, address: str) -> bool:
        return address in self.resources

    def of_type(self, type: str) -> list[FakeResource]:
        with self._lock:
            return [t for t in self.resources.values() if t.type == type]

    def add(self, thing: FakeResource, *, overwrite: bool = False) -> None:
        with self._lock:
            if missing := [parent for parent in thing.parents if parent not in self]:
                raise UserError(f"404: {thing.address} needs {missing[0]}, which does not exist")
            if thing.address in self and not overwrite:
                raise UserError(f"409: {thing.address} already exists")
            self.resources[thing.address] = thing

    def children(self, address: str) -> list[FakeResource]:
        with self._lock:
            return [t for t in self.resources.values() if address in t.parents]

    def remove(self, address: str) -> None:
        """What stands on it goes too, as a namespace takes its objects."""
        for child in self.children(address):
            self.remove(child.address)
        with self._lock:
            if self.resources.pop(address, None):
                self.deletions[address] += 1

    def save(self, path: Path) -> None:
        resources = [asdict(thing) for thing in self.resources.values()]
        path.write_text(json.dumps({"things": resources, "deletions": self.deletions}))

    @classmethod
    def load(cls, path: Path) -> "FakeCloud":
        saved, fake_cloud = json.loads(path.read_text()), cls()
        fake_cloud.resources = {
            thing["address"]: FakeResource(**thing) for thing in saved["things"]
        }
        fake_cloud.deletions.update(saved["deletions"])
        return fake_cloud
