"""Where links and designs are kept."""

from rispilot.app.settings import Settings
from rispilot.app.store.base import Store
from rispilot.app.store.sqlite import SqliteStore

__all__ = ["Store", "open_store"]


def open_store(settings: Settings) -> Store:
    """Return Redis when a URL is set, and SQLite otherwise. Neither connects until it is used."""
    if settings.redis_url:
        from rispilot.app.store.redis import RedisStore

        return RedisStore(settings.redis_url)
    return SqliteStore(settings.data_dir / "rispilot.sqlite3")
