"""Results that others can check: ledger -> extract -> results, and the same scores for any forecast file."""
