"""What the surfaces show, read from the ledger as plain values."""
