"""The multi-cue dependency-tree HMM of Qi et al. (2010)."""
