"""The NGC recipe and SGLang's extra stages, built for real on a small substitute base."""

import json
import os
import re
import shutil
import subprocess

import pytest
from pytest_httpserver import HTTPServer
from werkzeug import Response

from lab.fork import SAMPLE_FORK, Fork
from tests.support.builds import CHECKS, Builder
from tests.support.docker import *  # noqa: F403

pytestmark = [pytest.mark.lab, pytest.mark.slow]

TOKEN = "ghp_only-for-the-fetch"
PRIVATE_MARK = "a line of the private checkout"

# What the real bases have, or their builds would download, as empty distributions.
SUBSTITUTE = """
FROM {base}
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_NO_INDEX=1 PIP_NO_COMPILE=1 PIP_ROOT_USER_ACTION=ignore
RUN ln -s /bin/true /usr/bin/ccache && cd /usr/local/lib/python3*/dist-packages \\
    && for each in torch:2.10.0a0 cmake:3.31 ninja:1 scikit_build_core:1 sglang_kernel:0.4; do \\
        name=${{each%:*}} version=${{each#*:}}; info=$name-$version.dist-info; mkdir $info; \\
        printf 'Metadata-Version: 2.1\\nName: %s\\nVersion: %s\\n' $name $version \\
            > $info/METADATA; \\
        printf '%s,,\\n' $info/METADATA $info/RECORD > $info/RECORD; \\
    done
"""

# The shape of upstream's: source is the public one unless BRANCH_TYPE says otherwise.
SGLANG_DOCKERFILE = """
FROM substitute AS torch_deps
FROM scratch AS local_src
COPY . /src
FROM torch_deps AS framework_final
ARG BRANCH_TYPE=remote
COPY --from=local_src /src /sgl-workspace/sglang
RUN [ "$BRANCH_TYPE" = local ] || echo upstream > /sgl-workspace/sglang/python/sglang/__init__.py
ENV PYTHONPATH=/sgl-workspace/sglang/python
FROM scratch AS runtime
"""

KERNEL_SETUP = """
import os, pathlib, struct, sys, setuptools
entry = struct.pack("<HHIQ12xI32x", 2, 0x101, 64, 0, 100)
pathlib.Path("ops/common_ops.so").write_bytes(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64) + entry)
pathlib.Path("ops/build.txt").write_text(f"{{os.urandom(8).hex()}} {{dict(os.environ)}}")
setuptools.setup(name="{name}", version="9", packages=["ops"], package_data={{"ops": ["*"]}})
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def package(name, folder=".", text=""):
    setup = f"import setuptools\nsetuptools.setup(name='{name}', packages=['{name}'])"
    return {f"{folder}/setup.py": setup, f"{folder}/{name}/__init__.py": f"# {text}\n"}


def kernels(name, folder):
    return {f"{folder}/setup.py": KERNEL_SETUP.format(name=name), f"{folder}/ops/__init__.py": ""}


@pytest.fixture(scope="module")
def base_packages():
    return ("git", "python3-pip", "python3-setuptools")


@pytest.fixture(scope="module", autouse=True)
def substitute(docker, base_image):
    docker("build", "--tag", "substitute", "-", input=SUBSTITUTE.format(base=base_image))


@pytest.fixture(scope="module")
def git_server(docker, tmp_path_factory):
    """Serves a public quack and a private flash-attention, and gives their build arguments."""
    root = tmp_path_factory.mktemp("git")
    commits = {
        name: Fork(root / name, write(root / f"{name}-files", files)).git("rev-parse", "HEAD")
        for name, files in {
            "QUACK": package("quack"),
            "FLASH_ATTENTION": package("fa4", "flash_attn/cute", PRIVATE_MARK),
        }.items()
    }

    def serve(request):
        if "FLASH" in request.path and getattr(request.authorization, "password", "") != TOKEN:
            return Response(status=401, headers={"WWW-Authenticate": "Basic"})
        cgi = {key: value for key, value in request.environ.items() if isinstance(value, str)}
        cgi |= {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": "1"}
        reply = subprocess.check_output(["git", "http-backend"], input=request.data, env=cgi)
        head, _, body = reply.partition(b"\r\n\r\n")
        return Response(body, headers=[line.split(": ") for line in head.decode().splitlines()])

    # A build's containers reach the test at the gateway of the daemon's own bridge.
    gateway = json.loads(docker("network", "inspect", "bridge"))[0]["IPAM"]["Config"][0]["Gateway"]
    with HTTPServer(gateway) as server:
        server.expect_request(re.compile(".*")).respond_with_handler(serve)
        yield {
            **{f"{name}_URL": server.url_for(f"/{name}") for name in commits},
            **{f"{name}_COMMIT": commit for name, commit in commits.items()},
        }


@pytest.fixture
def ngc(tmp_path, registry, git_server):
    source = shutil.copytree(SAMPLE_FORK.with_name("ngc-fork"), tmp_path / "source")
    files = package("engine", "python") | kernels("engine-kernels", "kernels")
    fork = Fork(tmp_path / "fork", write(source, files | {"docker/ngc/requirements.txt": "torch"}))
    engine = {
        "repository": "fork",
        "dockerfile": "docker/ngc/Dockerfile",
        "buildArgs": {"BASE_IMAGE": "substitute", "ARCH": "{arch}", "JOBS": "{jobs}", **git_server},
        "buildSecrets": {"git_token": "deps"},
        "kernels": {"sources": ["kernels"], "libraries": {"engine-kernels": "*.so"}},
        "serve": {"command": ["python3", "{port}"]},
        "checks": CHECKS,
    }
    return Builder(fork, registry, engine, "ngc")


def kernel_build(docker, builder, built):
    """Differs with each compile, and shows its environment."""
    read = "cat /usr/local/lib/python3*/dist-packages/ops/build.txt"
    return docker("run", "--rm", builder.image(built), "sh", "-c", read)


def test_ngc_keeps_the_token_out_of_every_layer_and_recompiles_nothing_for_python(ngc, docker):
    first = ngc.build(GREENFLAG_TOKEN_DEPS=TOKEN)
    ngc.fork.append("python/engine/__init__.py", "# An edit\n")
    ngc.fork.commit()
    second = ngc.build(GREENFLAG_TOKEN_DEPS=TOKEN)

    assert ngc.smoke(second).code == 0
    assert kernel_build(docker, ngc, first) == kernel_build(docker, ngc, second)
    docker("run", "--rm", ngc.image(second), "python3", "-c", "import fa4, quack")
    # The store holds every stage's files unpacked, and the image's history.
    search = f"grep -rhaoF -e '{TOKEN}' -e '{PRIVATE_MARK}' /var/lib/docker | sort -u"
    assert docker.box.run("sh", "-c", search).strip() == PRIVATE_MARK
    assert TOKEN not in first.log


def test_ngc_fails_if_the_build_replaces_torch_even_with_the_same_version(ngc):
    impostor = "import setuptools\nsetuptools.setup(name='torch', version='2.10.0a0', packages=[])"
    write(ngc.fork.path, {"python/setup.py": impostor})
    ngc.fork.commit()
    ran = ngc.step("build", GREENFLAG_TOKEN_DEPS=TOKEN)
    assert ran.code == 1
    assert "The base image's torch 2.10.0a0 was replaced" in ran.log


def test_ngc_refuses_a_dependency_that_is_not_pinned(ngc):
    ngc.engine["buildArgs"]["QUACK_COMMIT"] = "main"
    ran = ngc.step("build", GREENFLAG_TOKEN_DEPS=TOKEN)
    assert ran.code == 1
    assert "main can move" in ran.log


@pytest.fixture
def sglang(tmp_path, registry):
    files = {"docker/Dockerfile": SGLANG_DOCKERFILE, "python/pyproject.toml": ""}
    files |= package("sglang", "python") | kernels("sglang-kernel", "python/sglang/kernels/aot")
    fork = Fork(tmp_path / "fork", write(tmp_path / "source", files))
    engine = {"repository": "fork", "preset": "sglang", "checks": CHECKS}
    return Builder(fork, registry, engine, "sglang")


def test_the_sglang_preset_ships_the_forks_kernels_and_compiles_them_once(sglang, docker):
    first = sglang.build()
    sglang.fork.append("python/sglang/__init__.py", "# An edit\n")
    sglang.fork.commit()
    second = sglang.build()

    assert sglang.smoke(second).code == 0
    compiled = kernel_build(docker, sglang, first)
    assert compiled == kernel_build(docker, sglang, second)
    assert "-DENABLE_BELOW_SM90=OFF -DSGL_KERNEL_ENABLE_FA3=OFF" in compiled


def test_an_image_built_as_upstream_builds_it_is_refused(sglang):
    sglang.engine |= {"extraStages": "", "buildArgs": {"BRANCH_TYPE": "remote"}}
    ran = sglang.smoke(sglang.build())
    assert ran.code == 1
    assert "differ from the commit's, such as __init__.py" in ran.log
    assert "sglang-kernel 0.4 comes from a package index" in ran.log
