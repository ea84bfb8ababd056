"""The dashboard. It only reads."""
