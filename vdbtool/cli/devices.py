"""``vdbtool devices``"""

import warnings
from typing import Any

from vdbtool.cli import console, options
from vdbtool.wording import byte_size


def command(json: bool = options.JSON, quiet: bool = options.QUIET) -> None:
    """Say which GPUs and which CuPy were found, or what to install."""
    from importlib import metadata

    from vdbtool.kernels.device import (
        CPU,
        card_problem,
        describe_gpus,
        driver_version,
        gpu_problem,
        select,
    )

    with warnings.catch_warnings(action="ignore"):  # the problem is printed below
        version, auto = driver_version(), select("auto")
    problem = None if auto.is_gpu else gpu_problem() or card_problem(0)
    wheels = sorted({*metadata.packages_distributions().get("cupy", [])})
    found: dict[str, Any] = {
        "auto": auto.name,
        "problem": problem and console.with_flags(str(problem)),
        "cpu": CPU.describe(),
        "gpus": describe_gpus(),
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
