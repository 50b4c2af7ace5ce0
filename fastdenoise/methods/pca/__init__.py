"""Methods that shrink patches in bases learned from the image."""
