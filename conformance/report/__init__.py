"""The report, its verdict and its renderings."""
