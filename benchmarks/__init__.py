"""Measurements. None of them is a test, and each talks to loopback only."""
