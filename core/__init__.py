"""The numerics of pilot design, channel estimation and kernel learning."""
