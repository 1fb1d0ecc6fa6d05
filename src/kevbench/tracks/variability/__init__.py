"""Which variability class is this stretch of a light curve in?"""
