"""Tables, plots, pages and progress bars."""
