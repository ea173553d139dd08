"""Decides from the sites' answers whether a stage may begin, and says why not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dpops.cycle.sites.messages import Ready, Refusal, Reply
from dpops.errors import Blocked, InputError, StoreUnavailable
from dpops.project.sites import Sites

_MOST_KEYS = 5
_REFUSALS = {
    "exhausted": "has no room for it in its budget, or in an allowance",
    "too_costly": "would pay more for it than one of the cycles in its own [budget]. It can "
    "lower cycles, or you can raise them",
    "disagrees": "has other settings",
    "unavailable": "cannot reach its ledger just now",
    "unreadable": "cannot fetch its data, and its own log says why",
    "failed": "cannot take part, and its own log says why",
}


class SitesExhausted(Blocked):
    """Too few sites have room for a cycle."""


@dataclass(frozen=True)
class Attendance:
    """The sites that were invited to a stage, and the answers of those that gave one."""

    sites: Sites
    invited: Collection[str]
    replies: Mapping[str, Reply]

    @property
    def ready(self) -> list[str]:
        return [name for name in self.invited if isinstance(self.replies.get(name), Ready)]

    @property
    def enough(self) -> bool:
        """A fault in a site's data can depend on one person, so it never leaves that site out."""
        return len(self.ready) >= self.sites.needed and not self._refusing("failed", "unreadable")

    @property
    def contents(self) -> str | None:
        """The keyed hashes of the rows that a cycle would read, a word for each site."""
        names = self.ready if self.enough else [*self.ready, *self._refusing("exhausted")]
        hashes = {name: getattr(self.replies[name], "contents", None) for name in names}
        if not all(hashes.values()):
            return None
        return " ".join(f"{name}={hashed}" for name, hashed in sorted(hashes.items()))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"Left out: the site {reason}." for reason in self._reasons)

    def shortfall(self) -> SitesExhausted | None:
        """The refusal, if only budgets keep the stage from beginning. Other causes are raised."""
        if self.enough:
            return None
        listed = "".join(f"\n  - {reason}." for reason in self._reasons)
        listed += "\n  No site paid anything for this attempt."
        if self._refusing("failed", "unreadable"):
            error = InputError if self._refusing("failed") else StoreUnavailable
            raise error(f"A site must mend a fault first, or stop `dpops site`.{listed}")
        count = f"cycle needs {self.sites.needed} sites, and has {len(self.ready)}.{listed}"
        if len(self.ready) + len(self._refusing("exhausted")) >= self.sites.needed:
            return SitesExhausted(f"this {count} A higher [budget] cycles plans a smaller cycle.")
        away = set(self.invited) - set(self.replies) or self._refusing("unavailable")
        raise (StoreUnavailable if away else InputError)(f"This {count}")

    def _refusing(self, *codes: str) -> list[str]:
        refusals = {n: r for n, r in self.replies.items() if isinstance(r, Refusal)}
        return [name for name, refusal in refusals.items() if refusal.code in codes]

    @property
    def _reasons(self) -> list[str]:
        ready = self.ready
        return [f'"{name}" {self._reason(name)}' for name in self.invited if name not in ready]

    def _reason(self, name: str) -> str:
        if not isinstance(refusal := self.replies.get(name), Refusal):
            return (
                f"did not answer in time. `dpops site` must be running there, and reach "
                f"{self.sites.address}. If it is, its log shows any fault of the certificates"
            )
        keys = ", ".join(refusal.keys[:_MOST_KEYS]) + ", and more" * (
            len(refusal.keys) > _MOST_KEYS
        )
        return _REFUSALS[refusal.code] + (f": {keys}" if keys else "")
