"""The second part of the preflight: whether each optional setting shows what it stands for.

One that does not is a problem of the run, so the verdict is neither a pass nor a failure on its account.
"""
