"""Closed curves: contours, Fourier coefficients, alignment."""
