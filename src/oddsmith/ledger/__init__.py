"""The append-only, hash-chained record of every fund, and the views folded from it."""
