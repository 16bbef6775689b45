"""From a file or an array to upright 8-bit pixels at the working size."""
