"""Writers of triangle meshes. Each takes a file and a ``MeshData``."""
