"""Policies under failing sensors: `detect` and `audit`."""
