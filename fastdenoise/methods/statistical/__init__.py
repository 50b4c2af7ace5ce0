"""Methods built on a statistical model of natural images."""
