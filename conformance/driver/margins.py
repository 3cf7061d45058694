"""Allowances that are the same wherever a lag is waited out."""

# The longest lag seen is only a lower bound.
LAG_MARGIN = 1.5
