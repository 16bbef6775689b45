"""The kscm command line."""
