"""The estimator's tuned values. ``scripts/fit_noise.py`` fits them on generated pictures, starting from these."""

FITTED = {
    # White noise. Texture shows as middle frequencies that are stronger than the finest.
    "texture_leak": 0.1,  # the share of that excess which is taken to reach the finest frequencies too
    "texture_distrust": 0.7,  # how fast that excess makes a measurement a mere upper limit
    "unevenness_distrust": 0.7,  # likewise for blocks that differ in strength
    "white_texture": 0.08,  # the share of any level that may be texture which looks quite white
    "long_tail": 0.1,  # the share of photons' variance that flat blocks miss, for each unit of skew
    "least_distrust": 0.2,  # as `texture_distrust`, in a cell of the map whose texture is all coarse
    "faint_texture": 0.13,  # of the picture's contrast: up to here, a cell must be quite white to count
    "peak_margin": 1.25,  # in variance, for the noisiest part of a map
    "strong_noise": 0.255,  # of the picture's contrast: above it, more of the next value is allowed
    "most_spread": 0.25,  # of the logarithm of the fine power, among blocks to which a map gives more noise
    # Measuring processed noise.
    "processed_distrust": 1.2,  # as `unevenness_distrust`
    "usual_range": 4.0,  # of its variance over brightness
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
    "doubt_per_blank": 15.0,
    "doubt_among_peaks": 5.0,  # per skew, in a picture of stars
    "doubt_from_white_floor": 1.2,
    "sloped_floor": 1.9,  # middle over fine power at which a floor no longer looks white at all
    "corner_doubt": 3.0,  # per unevenness: how white a floor counts that is flat at the very finest frequencies only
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
