"""pulumi-docker's `Image`: it builds nothing, and its digest follows the build context."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from greenflag.errors import Refused
from greenflag.pulumi_cli.properties import Props, is_within, merged
from greenflag.rehearsal.stand_ins.base import Diff, Resource, StandIn, digest
from greenflag.rehearsal.world import Thing, World
from greenflag.resources.model import UNKNOWN

LOGIN = ["registry.username", "registry.password"]


class Docker(StandIn):
    package = "docker"

    def __init__(self, world: World, program: Path) -> None:
        super().__init__(world)
        self.program = program
        """The folder that relative paths start from."""

    def describe(self, resource: Resource) -> Thing:
        if resource.type != "docker:index/image:Image":
            return super().describe(resource)
        image, build = resource.inputs["imageName"], resource.inputs["build"]
        path, _, name = image.rpartition("/")
        content = digest({**build, "context": None, "dockerfile": None})
        outputs = {
            "baseImageName": image,
            "repoDigest": f"{path}/{name.partition(':')[0]}@sha256:{content}",
        }
        return Thing(image, _artifact_repository(path), outputs)

    def check(self, resource: Resource) -> Props:
        build = resource.inputs.get("build", {})
        if build == UNKNOWN or UNKNOWN in (build.get("context"), build.get("dockerfile")):
            return resource.inputs
        context = self.program / build.get("context", ".")
        dockerfile = self.program / build.get("dockerfile", context / "Dockerfile")
        if not dockerfile.is_file():
            raise Refused(f"could not open dockerfile at {dockerfile}")
        files = {str(file.relative_to(context)): _hash(file) for file in _files(context)}
        summary = digest(_hash(dockerfile), files)
        return merged(resource.inputs, {"build": {"contextDigest": summary}})

    def diff(self, old: Props, resource: Resource) -> Diff:
        changes = super().diff(old, resource).changes
        return Diff(
            {path: kind for path, kind in changes.items() if not is_within(path, LOGIN)}, []
        )

    def preview(self, resource: Resource, old_outputs: Props | None) -> Props:
        return resource.inputs

    def create(self, resource: Resource) -> Thing:
        return self.put(resource, overwrite=True)

    def update(self, old: Props, resource: Resource) -> Thing:
        return self.create(resource)

    def delete(self, resource: Resource) -> None:
        """A pushed image stays in its registry."""


def _artifact_repository(path: str) -> list[str]:
    host, *project, repository = path.split("/") if "/" in path else ("", "")
    if not host.endswith("-docker.pkg.dev"):
        return []
    location = host.removesuffix("-docker.pkg.dev")
    return [f"projects/{':'.join(project)}/locations/{location}/repositories/{repository}"]


def _files(context: Path) -> Iterator[Path]:
    """Without what .dockerignore names. Its exceptions are not followed."""
    listing = context / ".dockerignore"
    ignored = [line.strip("/") for line in listing.read_text().split()] if listing.exists() else []
    folders = [context]
    while folders:
        for path in folders.pop().glob("*"):
            if any(fnmatch(str(path.relative_to(context)), pattern) for pattern in ignored):
                continue
            if path.is_file():
                yield path
            elif not path.is_symlink():
                folders.append(path)


def _hash(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
