"""What a point file may ask of a reader. docs/point-files.md states the same figures."""

HEADER_BYTES = 1 << 20
LINE_BYTES = 1 << 16
FIELDS = 4096
