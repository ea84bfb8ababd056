"""Research on other machines."""
