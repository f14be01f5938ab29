"""What the optima and rule-based policies of all operations problems share."""
