"""How suspect a row is."""
