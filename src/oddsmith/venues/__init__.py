"""Adapters that read venues. Venue JSON ends here."""
