"""The parts of reading a CSV file of hourly data: its table, times, clock and numbers."""
