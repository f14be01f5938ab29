"""Episodes that differ: their series, drawn or read from a file, and the forecasts of them."""
