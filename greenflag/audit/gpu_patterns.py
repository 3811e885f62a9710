"""Detects GPU requests and GPU machine types by pattern, in resources of unknown kinds.

Such a resource cannot be counted, so it only matters whether it asks for any.
"""

import re
from collections.abc import Iterator
from typing import Any

from greenflag.audit.model import UNKNOWN
from greenflag.hardware.machines import has_gpus

OTHER_DEVICES = r"(?<!kuber)net|rdma|nic\b|sriov|tpu|cpu|fpga|neuron|compute-domain"
GPU_DEVICE_CLASS = re.compile(rf"(?i:.*gpu.*|(?!.*({OTHER_DEVICES})).+)")
"""Device classes have free names, so any that is not a known other device may be a GPU."""
GPU_RESOURCE = re.compile(
    r"(?i)(?=.*/).*gpu.*|nvidia\.com/(mig-.*|[a-z]{1,3}-?\d+.*)"
    rf"|deviceclass\.resource\.kubernetes\.io/{GPU_DEVICE_CLASS.pattern}"
)
"""Extended resources: `nvidia.com/gpu`, `amd.com/gpu`, `nvidia.com/a100`, or a device class's."""
AMOUNT = re.compile(rf"\+?[\d.]+[a-zA-Z]{{0,2}}|(\{{\{{|\$).*|{UNKNOWN}")
"""A quantity, a template expression or an unknown value. It tells a request from a label."""
GPU_KEY = re.compile(
    r"(?i)(num|request(ed)?|min|max)?_?(nvidia)?_?v?gpus?_?"
    r"(count|number|types?|model|limits?|requests?|config|spec|per_?[a-z]+)?"
)
ACCELERATOR_KEY = re.compile(
    r"(?i)(guest|host)?_?accelerators?_?(types?|typeUri|configs?|names|manufacturers)?"
)
OTHER_ACCELERATOR = re.compile(
    r"(?i)tpu|(^|/)v\d[a-z]*(-\d+)?$|unspecified|fpga|xilinx|infer|amazon-web|^arn:"
)
MACHINE_KEY = re.compile(
    r"(?i).*(types?|size|sku|shape|flavor|machine|instances?|class)|values|plan|profile"
)
GPU_MACHINE = re.compile(
    r"(ml\.)?(p\d|gr?\d)[a-z0-9-]*\.(\d*xlarge|large|metal\S*)"  # Amazon
    r"|(?i:standard_n[cdgv]\w+)"  # Azure
    r"|(VM|BM)\.GPU\S*"  # Oracle
    r"|ecs\.(ebm|scc|[sv])?gn\d\S*"  # Alibaba
    r"|gpu-[a-z0-9]+x\d+-\d+gb\S*|g\d-gpu-\S+"  # DigitalOcean, Linode
    r"|[A-Z]\d+S?(-SXM)?-\d-\d+G"  # Scaleway
    r"|gx\d[a-z]*-\d+x\d+x\S+|vcg-\S+"  # IBM, Vultr
)
KARPENTER_DOMAINS = ("karpenter.", "eks.amazonaws.com")
"""EKS Auto Mode has Karpenter's labels under its own domain."""
KARPENTER_GPUS = {
    "instance-category": r"[pg]|gr",
    "instance-family": r"(p|gr?)\d.*",
    "sku-family": r"N",
}
DESCRIPTIVE_KEY = re.compile(
    r"(?i).*(labels|annotations|tags(all)?|taints)|tolerations|description|__.*"
    r"|selector|dimensions|excluded.*"
)
"""Keys whose values describe or exclude something, and so request no GPU."""
PLACEMENT_KEYS = ("nodeSelector", "affinity")
OFF = ("", "0", "0.0", "false", "none", "disabled")


def gpu_request(props: Any) -> str | None:
    """Returns the path of the first value that asks for GPUs, or None."""
    return next((path for path, key, value in _fields(props) if _requests_gpus(key, value)), None)


def gpu_machine(props: Any) -> str | None:
    """Returns the path of the first value that names a machine type with GPUs, or None."""
    return next((path for path, key, value in _fields(props) if _is_machine(key, value)), None)


def is_other_accelerator(name: Any) -> bool:
    """Whether an accelerator type is a TPU, or something else that is no GPU."""
    return isinstance(name, str) and bool(OTHER_ACCELERATOR.search(name))


def _fields(value: Any, path: str = "", key: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yields each value with its path and its key. The items of a list take the list's key."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(item, f"{path}[{index}]", key)
    elif not _is_off(value):
        yield path, key, value
        for name, item in value.items() if isinstance(value, dict) else ():
            if not _describes(str(name), item):
                yield from _fields(item, f"{path}.{name}".removeprefix("."), str(name))


def _describes(key: str, value: Any) -> bool:
    """Whether a key holds labels, placement or variables, which mention GPUs but request none."""
    if key == "env":  # Variables, unless it holds a section for each environment.
        return not isinstance(value, dict) or not any(isinstance(v, dict) for v in value.values())
    return key in PLACEMENT_KEYS or bool(DESCRIPTIVE_KEY.fullmatch(key))


def _is_off(value: Any) -> bool:
    """Whether a value is empty, zero, disabled or excluded."""
    if isinstance(value, dict):
        is_accelerator = any(re.search(r"(?i)accelerator|^type$", str(key)) for key in value)
        counts = [value.get("count"), value.get("acceleratorCount")] if is_accelerator else []
        is_ruled_out = value.get("enabled") is False or value.get("operator") == "NotIn"
        return not value or is_ruled_out or 0 in counts
    return value is None or str(value).lower() in OFF


def _requests_gpus(key: str, value: Any) -> bool:
    if GPU_RESOURCE.fullmatch(key):
        return isinstance(value, dict) or bool(AMOUNT.fullmatch(str(value)))
    if GPU_KEY.fullmatch(key):
        return not isinstance(value, dict) or _sets_an_amount(value)
    if ACCELERATOR_KEY.fullmatch(key):
        names = value.values() if isinstance(value, dict) else [value]
        return not any(map(is_other_accelerator, names)) and value != "cpu"
    if key in ("deviceClassName", "resourceClassName"):
        return bool(GPU_DEVICE_CLASS.fullmatch(str(value)))
    if key == "type":
        return str(value) == "GPU"
    if isinstance(value, str) and "worker_accelerator=type:nvidia" in value:  # Dataflow's option.
        return True
    # A manifest that is a template, and so could not be parsed.
    is_manifest = isinstance(value, str) and re.search(r"(?i)yaml|values|manifest|patch", key)
    return bool(is_manifest and re.search(r"""\.com/gpu["']?:\s*["']?[1-9{$]""", value))


def _sets_an_amount(section: dict[str, Any]) -> bool:
    """Whether a section such as `gpu: {count: 0}` leaves its GPUs on."""
    amounts = [section[key] for key in ("count", "number", "limit") if key in section]
    return not all(map(_is_off, amounts or section.values()))


def _is_machine(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        # Azure gives a size as `sku: {name: ...}`.
        is_sku = key == "sku" and _is_machine(key, value.get("name"))
        return is_sku or _karpenter_requires_gpus(value)
    if not isinstance(value, str):
        return False
    if key in ("machineType", "machineTypes", "machineTypeUri", "machineFamily"):
        name = value.rpartition("/")[2].lower()
        if "." not in name and has_gpus(f"{name}-"):
            return True
    return bool(MACHINE_KEY.fullmatch(key) and GPU_MACHINE.fullmatch(value))


def _karpenter_requires_gpus(requirement: dict[str, Any]) -> bool:
    domain, _, label = str(requirement.get("key")).partition("/")
    operator, values = requirement.get("operator"), requirement.get("values")
    if not domain.startswith(KARPENTER_DOMAINS) or operator not in ("In", "Exists", "Gt"):
        return False
    if "gpu" in label:
        return True
    pattern = KARPENTER_GPUS.get(label)
    names = values if isinstance(values, list) else []
    return bool(pattern and any(re.fullmatch(pattern, str(name)) for name in names))
