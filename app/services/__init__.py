"""The service layer, which the routes, the stream and `rispilot.Local` enter through `Service`."""
