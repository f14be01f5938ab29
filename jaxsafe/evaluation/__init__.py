"""Results of policies: verdicts, gaps to the optimum, and intervals."""
