"""A model's report: its numbers, the panels that draw them, and the page that shows both."""
