"""Training each kind of classifier."""
