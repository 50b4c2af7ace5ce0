"""Small dense algebra: one matrix for many vectors in `product`, one problem per lane in the others."""

from . import cholesky, eigen, matrices, product

__all__ = ["cholesky", "eigen", "matrices", "product"]
