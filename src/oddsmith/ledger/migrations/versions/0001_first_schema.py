"""Where every later migration starts. No ledger is older, and `schema.create` makes new ones."""

revision = "0001"
down_revision = None
