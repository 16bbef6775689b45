"""From an image's pixels to grids of block descriptors."""
