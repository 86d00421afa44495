"""Mixtures of Gaussian and multinomial columns, fitted by EM."""
