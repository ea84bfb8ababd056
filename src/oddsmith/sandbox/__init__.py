"""A seeded, simulated world behind the real wire protocols of venues, models and search."""
