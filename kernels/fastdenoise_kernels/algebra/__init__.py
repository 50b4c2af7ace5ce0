"""Small dense algebra. `product` multiplies ordinary matrices; the others solve a separate problem in each lane."""

from . import cholesky, eigen, matrices, product

__all__ = ["cholesky", "eigen", "matrices", "product"]
