"""The service layer, which routes, the stream and the command line all call."""

from app.services.service import Service

__all__ = ["Service"]
