"""Find the patches that are most like each reference patch."""

from . import search

__all__ = ["search"]
