"""Polymarket (international), through its public Gamma, CLOB and Data APIs."""
