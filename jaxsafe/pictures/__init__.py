"""Episodes as charts, animations and pages. No environment imports this."""
