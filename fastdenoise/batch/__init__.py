"""Jobs over many files."""

from .job import denoise_files
from .task import Outcome

__all__ = ["Outcome", "denoise_files"]
