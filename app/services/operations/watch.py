"""Show how links are doing. Nothing here changes one."""

import time
from typing import Any

import numpy as np

from rispilot.app.errors import RecordError
from rispilot.app.schemas.hardware import ARRAY_FIELDS
from rispilot.app.schemas.replies import (
    HistoryReply,
    OverviewReply,
    ProfileReply,
    SpectrumReply,
    StandingReply,
)
from rispilot.app.schemas.requests import HistoryRequest, OverviewRequest, ProfileRequest
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.history import Entry, Summary
from rispilot.app.services.stored.links import Link, no_link, shown_subcarrier
from rispilot.app.store import records
from rispilot.app.store.base import HISTORY_KEPT, Standing
from rispilot.core.profiles import Profile, angular_profiles, delay_profile

_FLOOR_DB = -60.0
_COUNTS = {"frequencies": "subcarriers", "ris_states": "states", "groups": "lines"}


def history(request: HistoryRequest, stored: Catalogue) -> HistoryReply:
    """Return the figures of a link's latest frames."""
    if (found := stored.store.history(request.link)) is None:
        raise no_link(request.link)
    entries = [Entry.of(record, request.link) for record in found.entries]
    columns: dict[str, Any] = {
        name: [getattr(each, name) for each in entries] for name in Entry._fields
    }
    return HistoryReply(**columns)


def overview(request: OverviewRequest, stored: Catalogue) -> OverviewReply:
    """Return every link's standing, or one's."""
    standings = stored.store.standings(request.link)
    if request.link is not None and not standings:
        raise no_link(request.link)
    return OverviewReply(links=[_standing(each, stored) for each in standings])


def profile(request: ProfileRequest, stored: Catalogue) -> ProfileReply:
    """Return where a link's power comes from, and its latest estimate."""
    link = stored.links.current(request.link)
    learner, hardware, spectra = link.learner, link.model.hardware, {}
    if learner.informed:
        antennas, surface = angular_profiles(learner.statistics.kernel, hardware)
        spectra["surface"] = _spectrum(surface, "cycles per element")
        # Packets at a digital receiver are learned with no structure over the antennas.
        if hardware.antennas > 1 and not (hardware.digital and learner.unknowable):
            spectra["antennas"] = _spectrum(antennas, "cycles per element")
        if delays := _delays(link):
            spectra["delay"] = _spectrum(delays, "s")
    if doppler := learner.doppler:
        timed = link.window[-1].time is not None
        spectra["doppler"] = _spectrum(doppler.profile, "Hz" if timed else "cycles per frame")
    return ProfileReply(
        frames=link.head.frames,
        **spectra,
        channel=link.learned.estimate,
        subcarrier=None if hardware.frequencies is None else shown_subcarrier(hardware),
        known_up_to=learner.unknowable or None,
    )


def _standing(standing: Standing, stored: Catalogue) -> StandingReply:
    link, head, record = standing
    fields: dict[str, Any] = {"hardware": {}, "recent_nmse_db": [], "warnings": []}
    if summary := Summary.of(record):
        latest, warned = summary.latest, summary.warned
        fields |= {name: getattr(latest, name) for name in ("predicted_nmse_db", "fit", "snr_db")}
        fields["idle_seconds"] = max(time.time() - summary.stored_at, 0.0)
        fields["recent_nmse_db"] = summary.recent_nmse_db
        if warned and warned.frames > head.frames - HISTORY_KEPT:
            fields |= {"warnings": warned.warnings, "warned_frame": warned.frames}
    try:
        fields["hardware"] = _hardware(standing, stored)
    except RecordError as error:
        fields |= {"warnings": [str(error)], "warned_frame": head.frames}
    return StandingReply(link=link, frames=head.frames, **fields)


def _hardware(standing: Standing, stored: Catalogue) -> dict[str, Any]:
    """Settings never change and may hold a large kernel, so each link's are read once."""
    key = f"{standing.link}@{standing.head.generation}"
    if (known := stored.outlines.get(key)) is not None:
        return known
    if (found := stored.store.settings(standing.link)) is None:
        return {}
    fields = records.load(found[1], f"link {standing.link}")["hardware"]
    outline = {name: value for name, value in fields.items() if name not in ARRAY_FIELDS}
    outline |= {_COUNTS[name]: len(np.unique(fields[name])) for name in _COUNTS if name in fields}
    return stored.outlines.put(key, outline, 1024)


def _delays(link: Link) -> Profile | None:
    learner, hardware = link.learner, link.model.hardware
    if hardware.frequencies is None or "subcarrier phases" in learner.unknowable:
        return None
    if (band := learner.statistics.kernel.band) is not None:
        _, delays, powers = band.delay_bins(hardware.frequencies, hardware.elements)
        return Profile((delays,), powers)
    channels, count = learner.expected_channels()
    if count < hardware.subcarriers:
        return None
    return delay_profile(channels[:count, :, : hardware.elements], hardware.frequencies)


def _spectrum(profile: Profile, unit: str) -> SpectrumReply:
    return SpectrumReply(
        axes=[places.tolist() for places in profile.places],
        unit=unit,
        power_db=profile.relative_db(_FLOOR_DB).astype(float).round(1).tolist(),
    )
