"""The requests and replies of the API, which the command line uses too."""
