"""Other libraries' interfaces: Gymnasium, gymnax, SafeOR-Gym and OmniSafe."""
