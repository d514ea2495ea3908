"""What the service does with a request once it has been read."""
