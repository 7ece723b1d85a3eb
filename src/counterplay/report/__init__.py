"""The HTML report of a fit, and the heat map of a tournament."""
