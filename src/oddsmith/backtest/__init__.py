"""Replaying the tape or a quote file through the engine."""
