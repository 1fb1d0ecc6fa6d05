"""Which accretion state is each day of an outburst in?"""
