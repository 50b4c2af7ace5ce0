from . import basis as basis
from . import mixture as mixture
