"""A finished draft in TextWorld's format."""
