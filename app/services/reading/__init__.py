"""Read each request once, at the door: check it, price it, and turn it into `core` values."""
