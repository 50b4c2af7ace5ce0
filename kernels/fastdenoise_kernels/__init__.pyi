from . import aggregate as aggregate
from . import bm3d as bm3d
from . import groups as groups
from . import matching as matching
from . import policy as policy
from . import regions as regions
from . import simd as simd
from . import transforms as transforms
