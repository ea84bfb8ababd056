"""A prediction-market fund engine: models forecast, deterministic code holds the money."""

__version__ = "0.1.0"
