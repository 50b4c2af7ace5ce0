"""Methods that filter groups of similar patches in a transform domain."""
