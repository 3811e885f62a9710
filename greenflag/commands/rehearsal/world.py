"""What exists at the imagined services. It outlives a stack, so `destroy` leaves what it keeps."""

import json
import threading
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from greenflag.audit.properties import Props
from greenflag.errors import Refused


@dataclass
class Thing:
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


class World:
    def __init__(self) -> None:
        self.things: dict[str, Thing] = {}
        self.deletions: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __contains__(self, address: str) -> bool:
        return address in self.things

    def of_type(self, type: str) -> list[Thing]:
        with self._lock:
            return [t for t in self.things.values() if t.type == type]

    def add(self, thing: Thing, *, overwrite: bool = False) -> None:
        with self._lock:
            if missing := [parent for parent in thing.parents if parent not in self]:
                raise Refused(f"404: {thing.address} needs {missing[0]}, which does not exist")
            if thing.address in self and not overwrite:
                raise Refused(f"409: {thing.address} already exists")
            self.things[thing.address] = thing

    def children(self, address: str) -> list[Thing]:
        with self._lock:
            return [t for t in self.things.values() if address in t.parents]

    def remove(self, address: str) -> None:
        """What stands on it goes too, as a namespace takes its objects."""
        for child in self.children(address):
            self.remove(child.address)
        with self._lock:
            if self.things.pop(address, None):
                self.deletions[address] += 1

    def save(self, path: Path) -> None:
        things = [asdict(thing) for thing in self.things.values()]
        path.write_text(json.dumps({"things": things, "deletions": self.deletions}))

    @classmethod
    def load(cls, path: Path) -> "World":
        saved, world = json.loads(path.read_text()), cls()
        world.things = {thing["address"]: Thing(**thing) for thing in saved["things"]}
        world.deletions.update(saved["deletions"])
        return world
