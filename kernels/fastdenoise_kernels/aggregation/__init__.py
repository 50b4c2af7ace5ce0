"""Read patches out of planes, and average their overlapping estimates back in."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
