"""What is timed, and beside what."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import fastdenoise as fd
from fastdenoise.presets import QUALITIES

from . import peers

OURS = {f"denoise-{name}": functools.partial(fd.denoise, quality=name) for name in QUALITIES} | fd.METHODS


class Race(NamedTuple):
    """Denoisers timed on one image. The first is the peer that the others are compared with."""

    runners: dict[str, Callable]
    colour: bool = False


def _alone(function, **options):
    return functools.partial(function, threads=1, **options)


RACES = {
    "grey": Race({"peer bm3d": peers.bm3d, "peer bm3dornl": peers.bm3dornl} | OURS),
    "colour": Race({"peer bm3d_rgb": peers.bm3d, "bm3d": fd.bm3d}, colour=True),
    "bm3d, one thread": Race(
        {"peer bm3dcpu": peers.bm3dcpu, "denoise-fast": _alone(fd.denoise, quality="fast")}
    ),
}
RACES["nlm"] = Race({"peer scikit-image": peers.skimage_nlm, "peer OpenCV": peers.opencv_nlm, "nlm": fd.nlm})
RACES["nlm, one thread"] = Race(
    {"peer nlm-ispc": peers.nlm_ispc, "nlm, radius 2": _alone(fd.nlm, search_radius=2)}
)
for _name in ("ksvd", "nlm", "bm3d", "epll"):
    OURS[f"sos-{_name}"] = functools.partial(fd.sos, denoiser=fd.METHODS[_name])
OURS |= {
    f"patch_pca-{scope}": functools.partial(fd.patch_pca, scope=scope) for scope in ("global", "hierarchical")
}
RACES["grey"].runners.update(OURS | {"saif-nlm": fd.saif})
RACES |= {
    "total variation": Race({"peer scikit-image": peers.skimage_tv, "total_variation": fd.total_variation}),
    "wavelets": Race({"peer scikit-image": peers.skimage_cycle_spin, "wavelet": fd.wavelet}),
    "bilateral": Race({"peer OpenCV": peers.opencv_bilateral, "bilateral": fd.bilateral}),
    "gaussian": Race({"peer SciPy": peers.scipy_gaussian, "gaussian": fd.gaussian}),
    "wiener": Race({"peer SciPy": peers.scipy_wiener, "wiener": fd.wiener}),
    "lowpass": Race({"peer SciPy": peers.scipy_fourier, "lowpass": fd.lowpass}),
}
