"""Turning a file or an array into upright 8-bit pixels at the working size."""
