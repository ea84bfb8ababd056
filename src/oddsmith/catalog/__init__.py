"""The stored list of each venue's markets, and what the scanner finds in it."""
