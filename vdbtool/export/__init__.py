"""Hand a grid on: its voxels or points to point formats, and the grid itself to OpenVDB."""
