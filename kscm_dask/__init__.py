"""Image classification with kernels between hidden Markov models."""
