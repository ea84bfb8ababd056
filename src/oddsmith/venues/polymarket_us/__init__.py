"""Polymarket US, a separate exchange from Polymarket, through its retail API."""
