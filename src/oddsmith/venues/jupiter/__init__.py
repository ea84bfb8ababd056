"""Jupiter's prediction markets on Solana. Reading needs no extra library; an account needs the `jupiter` extra."""
