"""Searching a grounded game for its best safe plan."""
