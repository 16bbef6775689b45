"""Where images come from, and where work and models are kept."""
