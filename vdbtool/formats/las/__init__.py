"""LAS and LAZ, the formats of lidar surveys."""
