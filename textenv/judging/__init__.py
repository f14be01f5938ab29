"""Judging any agent: its episodes, their verdicts, and the page that shows them."""
