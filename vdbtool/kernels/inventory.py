"""What this machine offers."""

from importlib import import_module, metadata
from typing import Any

from vdbtool.kernels import device
from vdbtool.threads import thread_count


def inventory() -> dict[str, Any]:
    version = device.driver_version()
    wheels = metadata.packages_distributions().get("cupy", [])
    return {
        "auto": device.select("auto").name,
        "problem": device.gpu_problem(),
        "cpu": {"threads": thread_count(), "free_bytes": device.free_host_memory()},
        "gpus": [describe_gpu(number) for number in range(device.gpu_count())],
        "driver": version and f"{version[0]}.{version[1]}",
        "cupy": ", ".join(f"{name} {metadata.version(name)}" for name in sorted({*wheels})) or None,
    }


def describe_gpu(number: int) -> dict[str, Any]:
    properties = import_module("cupy").cuda.runtime.getDeviceProperties(number)
    return {
        "device": f"cuda:{number}",
        "name": properties["name"].decode(),
        "total_bytes": properties["totalGlobalMem"],
        "compute_capability": f"{properties['major']}.{properties['minor']}",
    }
