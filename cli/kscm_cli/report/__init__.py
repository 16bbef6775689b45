"""Self-contained HTML pages: no script, and no request to anywhere."""
