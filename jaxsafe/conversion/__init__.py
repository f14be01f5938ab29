"""Instances from the files of real power systems: pglib-uc and MATPOWER."""
