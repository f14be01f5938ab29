"""Classic control tasks with safety costs."""
