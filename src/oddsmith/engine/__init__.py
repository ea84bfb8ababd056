"""The cycle: scan, research, trade, mark, settle."""
