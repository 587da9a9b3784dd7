"""Point files of every supported format, read as chunks of positions and attributes."""

from vdbtool.clouds.folders import find_clouds
from vdbtool.clouds.opening import open_cloud
from vdbtool.clouds.source import Chunk, Records, Source

__all__ = ["Chunk", "Records", "Source", "find_clouds", "open_cloud"]
