"""Instances from MATPOWER cases, such as those of pglib-opf."""
