"""What takes a fold over the whole ledger, kept in a cache that only ever folds the new entries."""
