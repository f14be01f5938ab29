"""A file for each command. Each imports the library when it runs, so `--help` loads no JAX."""
