"""Crashes and races, which tests run briefly and benchmarks at length."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rispilot import Client
from tests.support.cases import normal

SMALL = {"antennas": 2, "elements": (2, 3)}


def small_frame(number):
    rng = np.random.default_rng(number)
    patterns = {"combiners": normal(rng, 5, 2), "phase_shifts": normal(rng, 5, 6)}
    return patterns | {"received": normal(rng, 5), "frame": number}


def kill_while_writing(url, victim, kills, seed=0):
    """SIGKILL `victim` at random moments; return the frames answered, lost and counted twice."""
    stop, counts, pauses = threading.Event(), [], random.Random(seed)
    with Client(url, retries=30) as client, ThreadPoolExecutor(1) as pool:
        link = client.create_link("drill", window=8, **SMALL)

        def write():
            while not stop.is_set():
                counts.append(link.update(**small_frame(len(counts))).frames)

        writer = pool.submit(write)
        try:
            for _ in range(kills):
                before = len(counts)
                while len(counts) == before and not writer.done():
                    time.sleep(0.005)
                time.sleep(pauses.uniform(0, 0.2))
                victim.kill()
                victim.start()
        finally:
            stop.set()
        writer.result()
        # With one writer, the count in the answer to the n-th frame must be n.
        steps = np.diff([0, *counts, link.info().frames + 1])
        link.delete()
    return len(counts), int((1 - steps).clip(0).sum()), int((steps - 1).clip(0).sum())


def race(urls, writers, frames_each):
    """Send each frame to two replicas at once; return the link's count and each first count."""
    with Client(urls[0]) as client:
        link = client.create_link("race", window=8, **SMALL)

        def write(writer):
            with Client(urls[writer % 2], retries=0) as own:
                # Writers work in pairs on the same frames, one at each replica.
                numbers = range(writer // 2 * frames_each, (writer // 2 + 1) * frames_each)
                return [own.link("race").update(**small_frame(number)) for number in numbers]

        with ThreadPoolExecutor(writers) as pool:
            updates = [update for own in pool.map(write, range(writers)) for update in own]
        total = link.info().frames
        link.delete()
    return total, sorted(update.frames for update in updates if not update.duplicate)
