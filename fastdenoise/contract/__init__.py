"""What every method promises its caller, written once."""

from .call import run
from .signature import Shared, public

__all__ = ["Shared", "public", "run"]
