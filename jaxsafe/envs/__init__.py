"""The environments. Get one by its id, with `jaxsafe.make`."""
