"""What every method promises its caller, written once."""

from .call import run
from .settings import Shared, public

__all__ = ["Shared", "public", "run"]
