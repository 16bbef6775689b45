"""Measures of a model and of a data set: accuracy, copies, outliers and attribution."""
