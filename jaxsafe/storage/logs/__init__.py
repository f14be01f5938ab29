"""Users' own logs, as CSV or `.npz` files."""
