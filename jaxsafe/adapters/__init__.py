"""The environments behind other libraries' interfaces: Gymnasium, SafeOR-Gym and OmniSafe."""
