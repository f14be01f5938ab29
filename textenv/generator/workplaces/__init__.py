"""The games of version 2: jobs with hazards, in several settings and in varied prose."""
