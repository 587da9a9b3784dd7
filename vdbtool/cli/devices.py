"""``vdbtool devices``"""

from vdbtool.cli import console, options
from vdbtool.wording import byte_size


def command(json: options.Json = False, quiet: options.Quiet = False) -> None:
    """Say which GPUs and which CuPy were found, or what to install."""
    from vdbtool.kernels.inventory import inventory

    found = inventory()
    if json:
        console.print_json(found)
        return
    print(
        f"cpu     {found['cpu']['threads']} threads, {byte_size(found['cpu']['free_bytes'])} free"
    )
    for gpu in found["gpus"]:
        memory = byte_size(gpu["total_bytes"])
        print(f"{gpu['device']:<7} {gpu['name']}, {memory}, compute {gpu['compute_capability']}")
    print(f"driver  {'CUDA ' + found['driver'] if found['driver'] else 'none'}")
    print(f"cupy    {found['cupy'] or 'not installed'}")
    print(f"auto    {found['auto']}" + (f": {found['problem']}" if found["problem"] else ""))
