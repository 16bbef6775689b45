"""From divergences or scores to classes: the SVM, tuning, calibration, novelty and splits."""
