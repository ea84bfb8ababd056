"""Brokers turn intents into order events."""
