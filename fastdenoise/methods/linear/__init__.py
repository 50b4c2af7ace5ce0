"""Local filters that are linear, or linear given local statistics."""
