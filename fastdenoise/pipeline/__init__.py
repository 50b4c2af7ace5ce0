"""The one way from a user's array to a method and back. `call` lists the steps."""

from .call import run
from .settings import Shared, public

__all__ = ["Shared", "public", "run"]
