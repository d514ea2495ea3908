"""A least-recently-used cache, bounded by the bytes that its values hold."""

from collections import OrderedDict

from rispilot.core.locks import Lock


class SizedCache[Value]:
    """The newest entry stays even when it alone is over the budget."""

    def __init__(self, budget: int) -> None:
        self._budget, self._total = budget, 0
        self._entries: OrderedDict[str, tuple[Value, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: str) -> Value | None:
        """Return the value, which counts as a use."""
        with self._lock.held():
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: str, value: Value, size: int) -> Value:
        """Keep `value`, and return it."""
        with self._lock.held():
            self._total += size - self._entries.pop(key, (value, 0))[1]
            self._entries[key] = value, size
            while self._total > self._budget and len(self._entries) > 1:
                self._total -= self._entries.popitem(last=False)[1][1]
        return value

    def drop(self, key: str) -> None:
        """Forget a value, if it is there."""
        with self._lock.held():
            self._total -= self._entries.pop(key, (None, 0))[1]
