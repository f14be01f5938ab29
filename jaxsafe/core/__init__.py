"""The environment contract, config loading, and the batched stepping loop."""
