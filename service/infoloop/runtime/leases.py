"""One program at a time drives a plant: it holds a lease on the session, which lapses unless it is renewed."""

import time
from dataclasses import dataclass

from infoloop.runtime.log import find
from infoloop.runtime.refusals import Busy, Conflict
from infoloop.store import journal, leases
from infoloop.store.database import Database
from infoloop.store.leases import Lease

LEASE_SECONDS = 5.0


@dataclass(frozen=True)
class Claim:
    """The lease is the caller's until `until`, or else may be free from then on. That is in seconds since 1970."""

    granted: bool
    until: float


def claim(database: Database, id: str, holder: str, quiet: float) -> Claim:
    """Take or renew the lease.

    A program that steps without a lease shows only in the journal. So a new holder also waits until the last step is
    `quiet` seconds old, unless the lease was given back after it.
    """
    record, lease, now = find(database, id), leases.find(database, id), time.time()
    if lease and _is_held(lease) and lease.holder != holder:
        return Claim(False, lease.changed + LEASE_SECONDS)
    if quiet and (last := journal.last(database, record.key)):
        given_back = lease and lease.holder is None and lease.changed >= last.server_time
        if not given_back and abs(now - last.server_time) < quiet:
            return Claim(False, last.server_time + quiet)
    if not leases.replace(database, id, lease, Lease(holder, now)):
        raise Busy("contended", "another program asked for this session at the same moment; send the request again")
    return Claim(True, now + LEASE_SECONDS)


def release(database: Database, id: str, holder: str) -> None:
    if (lease := leases.find(database, find(database, id).id)) and lease.holder == holder:
        leases.replace(database, id, lease, Lease(None, time.time()))


def admit(database: Database, id: str, holder: str | None) -> None:
    """Refuse a step while another program holds the lease."""
    if (lease := leases.find(database, id)) and _is_held(lease) and lease.holder != holder:
        raise Conflict(
            "in_use",
            f"another program is running this session; end it first, or wait {LEASE_SECONDS:g} s if it has been killed",
        )


def _is_held(lease: Lease) -> bool:
    # The clock may have been set back since.
    return lease.holder is not None and abs(time.time() - lease.changed) < LEASE_SECONDS
