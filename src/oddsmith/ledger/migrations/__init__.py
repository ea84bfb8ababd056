"""Alembic migrations. Each released schema must reach the next one with every entry intact."""
