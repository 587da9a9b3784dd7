"""OpenVDB's ``.vdb`` files."""
