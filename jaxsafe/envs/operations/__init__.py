"""The operations-research problems of SafeOR-Gym."""
