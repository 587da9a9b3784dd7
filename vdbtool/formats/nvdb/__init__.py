"""NanoVDB's ``.nvdb`` files."""
