"""From the bytes of a file to grids of block descriptors."""
