"""Divergences between adapted models, and the SVM on their kernel."""
