"""A keyword for each block of an image, learned from masks."""
