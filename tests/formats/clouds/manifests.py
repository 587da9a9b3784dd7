"""The outside point files, with the right answers from their manifests."""

import json
import os
from pathlib import Path

import pytest

DATA_FOLDER = Path(os.environ.get("VDBTOOL_TEST_DATA", Path(__file__).parents[4] / "shared"))


def each_entry(kind):
    """Parametrizes ``entry``. Without the data, one case remains for ``shared`` to skip."""
    manifest = DATA_FOLDER / "clouds" / kind / "manifest.json"
    entries = json.loads(manifest.read_text()) if manifest.exists() else [{"file": "absent"}]
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry["file"])
