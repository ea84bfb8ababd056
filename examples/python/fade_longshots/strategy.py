"""A `code` playbook. To trade it, copy this folder into `playbooks/` in the home and list it in a fund."""

import numpy as np


def forecast(quotes):
    """A YES probability for each row, or NaN to pass."""
    return np.where((quotes.mid < 0.25) & (quotes.days < 14), quotes.mid / 3, np.nan)
