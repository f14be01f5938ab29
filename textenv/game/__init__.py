"""What a game is: its file, its logic, and the model grounded from them."""
