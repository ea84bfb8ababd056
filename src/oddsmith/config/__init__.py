"""What the operator chooses: the home folder, settings, environment and playbooks."""
