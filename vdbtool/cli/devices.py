"""``vdbtool devices``"""

from typing import Any

from vdbtool.cli import console, options
from vdbtool.wording import byte_size


def command(json: bool = options.JSON, quiet: bool = options.QUIET) -> None:
    """Say which GPUs and which CuPy were found, or what to install."""
    from importlib import metadata

    from vdbtool.kernels.device import CPU, driver_version, gpu_count, gpu_problem, select

    version, problem = driver_version(), gpu_problem()
    wheels = sorted({*metadata.packages_distributions().get("cupy", [])})
    found: dict[str, Any] = {
        "auto": select("auto").name,
        "problem": problem and console.with_flags(str(problem)),
        "cpu": CPU.describe(),
        "gpus": [select(f"cuda:{number}").describe() for number in range(gpu_count())],
        "driver": version and f"{version[0]}.{version[1]}",
        "cupy": ", ".join(f"{name} {metadata.version(name)}" for name in wheels) or None,
    }
    if json:
        console.print_json(found)
        return
    cpu = found["cpu"]
    print(f"cpu     {cpu['threads']} threads, {byte_size(cpu['free_bytes'])} free")
    for gpu in found["gpus"]:
        memory = byte_size(gpu["total_bytes"])
        print(f"{gpu['device']:<7} {gpu['name']}, {memory}, compute {gpu['compute_capability']}")
    print(f"driver  {'CUDA ' + found['driver'] if found['driver'] else 'none'}")
    print(f"cupy    {found['cupy'] or 'not installed'}")
    print(f"auto    {found['auto']}" + (f": {found['problem']}" if found["problem"] else ""))
