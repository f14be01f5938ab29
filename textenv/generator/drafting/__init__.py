"""Drawing a house with goals, constraints and a safety problem's trap."""
