"""Kalshi, through Trade API v2."""
