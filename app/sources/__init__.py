"""Training on files that may be larger than memory, here or on a Dask cluster.

files -> pieces -> a survey of the columns' roles -> partitions, which are kept for the whole fit.
"""
