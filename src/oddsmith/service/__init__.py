"""Running unattended: schedules and alerts."""
