"""Each function gives the values for the template of its name."""
