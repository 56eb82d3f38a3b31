"""Training on files that may be larger than memory, here or on a Dask cluster.

files -> chunks -> a sample that gives the columns their roles -> partitions, kept for the fit.
"""
