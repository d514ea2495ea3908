"""Designs and links as they are stored, and as this process keeps them in memory."""
