"""Every target, measured beside its baseline in one run. Start it with `make bench`."""
