"""The product, one module a verb. The command line and the estimators only call this.

Nothing is imported here, so that each command loads only what it needs.
"""
