"""Every decision about money, as pure functions of the values in `domain`."""
