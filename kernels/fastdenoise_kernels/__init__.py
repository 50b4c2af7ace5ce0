"""The compiled half of fastdenoise, in folders by engine. Submodules load on first use, and Numba with them.

Start with `layout`, which defines the arrays, units and terms that all kernels share, and `policy`, which says
how a kernel is launched.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
