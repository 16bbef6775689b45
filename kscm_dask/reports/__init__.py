"""Results as records, each of which gives plain values and a self-contained page."""
