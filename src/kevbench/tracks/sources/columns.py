"""The columns of a source catalogue, named as in the Chandra training set."""

X_RAY_FLUXES = ("Fs", "Fm", "Fh", "Fb")
VARIABILITY = ("P_intra", "P_inter")
MAGNITUDES = ("Gmag", "BPmag", "RPmag", "Jmag", "Hmag", "Kmag", "W1mag", "W2mag", "W3mag")
ASTROMETRY = ("Plx", "e_Plx", "PM", "rgeo")
POSITION = ("RA", "Dec")

X_RAY = (*X_RAY_FLUXES, *(f"e_{name}" for name in X_RAY_FLUXES), *VARIABILITY)
OPTICAL = (*MAGNITUDES, *(f"e_{name}" for name in MAGNITUDES))
ATTRIBUTES = {
    "all": (*X_RAY, *OPTICAL, *ASTROMETRY),
    "photometry": (*X_RAY, *OPTICAL),
    "xray": X_RAY,
    "optical": OPTICAL,
    "position": POSITION,
}

FLUX_FLOOR = 8e-18
"""In erg/s/cm2. The catalogue gives this for a band with no counts."""
