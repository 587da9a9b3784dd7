"""Fuzz the point readers.

    python -m tests.formats.clouds.fuzz CORPUS_FOLDER -max_total_time=300

Needs ``pip install atheris``. Any input must give consistent chunks or a one-line error. Keep what
it finds in test_damage.py.
"""

import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["vdbtool"]):
    from tests.formats.clouds.test_damage import SEEDS, read_or_refuse

    for reader in "text.reader las.reader las.laz npz pcd ply.reader obj ptx kitti".split():
        import_module(f"vdbtool.formats.{reader}")


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for name, content in SEEDS.items():
        (corpus / name).write_bytes(content)
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:

        def read(content):
            read_or_refuse(Path(folder, "cloud"), content)
            if len(content) % 16 == 4:  # bare floats go by their name
                read_or_refuse(Path(folder, "cloud.bin"), content[4:])

        atheris.Setup(sys.argv, read)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
