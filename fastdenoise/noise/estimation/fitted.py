"""The estimator's tuned values. ``scripts/fit_noise.py`` fits them on generated pictures, starting from these."""

FITTED: dict[str, float] = {
    # White noise. Texture shows as middle frequencies that are stronger than the finest.
    "white_slope": 1.15,  # the most middle over fine power that white noise shows
    "independent": 1.08,  # the most fine power over a channel's own part, for noise that channels do not share
    "texture_leak": 0.1,  # the share of that excess which is taken to reach the finest frequencies too
    "texture_distrust": 0.7,  # how fast that excess makes a measurement a mere upper limit
    "stripe_distrust": 5.0,  # likewise for fine power that a few coefficients hold
    "unevenness_distrust": 0.7,  # likewise for blocks that differ in strength
    "usual_unevenness": 0.167,  # beyond this much
    "white_texture": 0.08,  # the share of any level that may be texture which looks quite white
    "long_tail": 0.1,  # the share of photons' variance that flat blocks miss, for each unit of skew
    "pooled_slope": 1.2,  # the most middle over fine power that a detector's own bandwidth gives
    "pooled_texture": 0.08,  # with less excess beyond that, the flatter blocks are measured with the flattest
    "pooled_unevenness": 0.7,  # if they are also no more uneven than this
    "crowded": 0.05,  # above this `patchiness`, even the flattest blocks hold stars or letters
    "less_between": 0.8,  # of their sigma: a lower one in small blocks then replaces it
    # Noise that varies by place.
    "clear_ratio": 1.25,  # in variance: a level that is nearer to the typical one needs no map
    "neighbour_error": 0.2,  # how much the logarithm of a cell's variance differs from its neighbours'
    "preference": 0.93,  # a factor on the deviance of brightness or place, whichever is the likelier cause
    "faint_texture": 0.13,  # of the picture's contrast: up to here, a cell must be quite white to count
    "faint_distrust": 1.4,  # `texture_distrust` in such a cell
    "least_distrust": 0.2,  # and in a stronger one whose texture is all coarse
    "peak_margin": 1.25,  # in variance, for the noisiest part of a map
    # The blocks to which a map or a curve gives more noise.
    "strong_noise": 0.255,  # of the picture's contrast: above it, they need only be alike
    "fairly_strong_noise": 0.19,  # above this, they must also have none that are rough
    "steep_rise": 3.5,  # and this many times the variance of the quiet blocks
    "most_spread": 0.375,  # of the logarithm of their fine power, to be alike
    "most_spread_if_faint": 0.25,
    "calm_slope": 2.2,  # the most middle over fine power, in the calmest of them
    "most_roughness": 1.78,  # the ninth decile of their fine power over its median; pure noise has 1.46
    "most_coarseness": 1.25,  # their coarse power over the fine, if the noise is faint
    # Noise against brightness.
    "line_cost": 8.0,  # in chi-squared: what a rising line must gain over a constant
    "curve_cost": 24.0,  # and a free curve
    "furthest_extrapolation": 6.0,  # of a line, in variance, beyond the brightest level that is trusted
    "leap": 3.0,  # in variance: a level so far above the quiet ones needs the support of those between
    # Stars.
    "above_sky": 1.2,  # a level that is this many times the sigma of the darkest pixels may be theirs
    "star_tail": 2.6,  # and it is, if the heights of the peaks spread this far
    "star_field_tail": 1.9,  # likewise for the highest pixel of each block, whatever the stars' width
    "star_asymmetry": 1.7,  # the highest rises within blocks over the deepest dips, in a field of stars
    # Measuring processed noise.
    "processed_distrust": 1.2,  # as `unevenness_distrust`
    "usual_range": 4.0,  # of its variance over brightness
    "far_texture": 0.1,  # the share that may be texture, of a level beyond that range
    "plain_bin": 2.5,  # a bin with more than this multiple of the fitted variance is all texture
    "even_cells": 0.07,  # up to this unevenness within cells, it may have a map
    "slope_allowance": 1.1,  # how much steeper than at other brightnesses a spectrum may be
    "quiet_floor": 1.0,  # of the typical variance: the least that a camera's noise has at any brightness
    "even": 0.05,  # up to this unevenness, flat blocks hold nothing but noise
    "flattest": 0.12,  # the share of the blocks that give the spectrum
    "extrapolation": 1.0,  # how much of their growth to the next flattest is taken off
    "usual_steepness": 0.02,  # of a camera's spectrum: its logarithm falls by this per squared frequency
    # Believing in it. At a doubt of 1, it is taken for the scene's texture.
    "most_unevenness": 0.28,  # alone a doubt of 1, if the noise would be all of the picture's variance
    "narrow_unevenness": 1.5,  # converts that growth to the same scale
    "share_power": 0.27,  # more is allowed for a smaller share, by this power of it
    "unevenness_if_compressed": 2,  # and this many times more after JPEG
    "doubt_per_patchiness": 4.0,
    "usual_patchiness": 0.08,  # of noise
    "compressed_patchiness": 0.3,  # and of noise after JPEG
    "doubt_per_blank": 15.0,
    "usual_blank": 0.04,  # the borders of saturated areas give some
    "usual_curve_range": 3.0,  # of a camera's sigma over brightness; print is far rougher than its paper
    "doubt_among_stars": 5.0,  # per skew, in a picture of stars
    "doubt_from_white_floor": 1.2,
    "sloped_floor": 1.9,  # middle over fine power at which a floor no longer looks white at all
    "corner_doubt": 3.0,  # per unevenness: how white a floor counts that is flat at the very finest frequencies only
    "far_above_floor": 15.0,  # in variance: stronger grain is no photograph's own, so that corner does not count
    # The margin: how much stronger than measured it is taken to be. These add up to its natural logarithm.
    "margin_if_smooth": 0.4,
    "margin_per_detail": 0.8,  # less, by how much more a margin of 2 would remove than one of 1
    "margin_per_skew": 0.2,
    "margin_if_camera": 0.5,
    "margin_per_share": 0.15,  # less, by the logarithm of its share of the variance
    "margin_if_hidden": 0.3,
    "margin_per_doubt": 2.8,  # less, beyond a doubt of 0.5
    "margin_power": 1.0,  # the measured spectrum is multiplied by this power of the margin
    "white_share": 1.0,  # and white noise is added: this share of the variance, times the margin squared less 1
    "colour_margin": 4.0,  # a further factor in variance, for a photograph's colour planes
}

# The script leaves these alone unless they are named. A step in each gains about 0.01 dB on generated pictures, and
# costs more elsewhere.
HELD = (
    "sloped_floor",  # 0.1 dB on real phone photographs
    "margin_if_smooth",  # 0.1 dB on real camera photographs
    "peak_margin",  # 0.4 dB in a narrow patch of stronger noise
    "flattest",  # 0.2 dB under strongly blurred noise
    "curve_cost",  # faint photon noise becomes a curve, with no gain to read off
)
