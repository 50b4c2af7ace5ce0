"""The ways in which noise depends on brightness. Each is a `Response`, in a file of its own."""

from .curve import Curve
from .poisson_gaussian import PoissonGaussian
from .response import Response
from .rician import Rician
from .speckle import Speckle

__all__ = ["Curve", "PoissonGaussian", "Response", "Rician", "Speckle"]
