"""VSeek's temporal-logic specifications, and how retrieved clips are held to them."""
