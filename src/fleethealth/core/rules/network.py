"""Counts flaps, dead ports and silences, and tells a link's trouble from that of one machine's port."""

import bisect
from collections.abc import Iterator, Mapping

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.values import listed
from fleethealth.core.checks.network import FLAPS_OFTEN
from fleethealth.core.model import (
    Condition,
    Evidence,
    Kind,
    PortBlame,
    Signal,
)
from fleethealth.core.settings.policy import Policy
from fleethealth.text import duration

FLAPS_KEPT_SECONDS = 3600
# Flaps closer than this are one event, such as a cable being reseated.
FLAP_SPACING_SECONDS = 600


class NetworkTriage:
    def __init__(self, evidence: Evidence, policy: Policy) -> None:
        self._evidence, self._policy, self._settings = evidence, policy, policy.fleet
        self._flapped: dict[str, str | None] = {}
        # Machines whose port is no longer blamed, because a link has explained their flaps.
        self.cleared: list[str] = []
        # Links whose episode has new evidence.
        self.troubled: set[str] = set()

    def judge(self, signal: Signal, now: float) -> Iterator[Condition]:
        if now - signal.latest > self._settings.evidence_seconds:
            return
        if signal.kind is Kind.NIC_LOST:
            yield from self._blame_port(signal.machine, signal.interface, str(signal), now)
            return
        links = self._policy.hosts[signal.machine].links_of(signal.interface)
        for earliest, latest in signal.flaps or ((signal.at, signal.at),) * signal.count:
            # A flap that only a counter showed, between surveys far apart, cannot be said to coincide with anything.
            if latest - earliest > self._settings.link_quiet_seconds:
                continue
            if [link for link in links if self._joins_episode(link, signal.machine, latest)]:
                continue
            bisect.insort(self._evidence.own_flaps.setdefault(signal.machine, []), latest)
            spaced = self._evidence.spaced_flaps.setdefault(signal.machine, [])
            if all(abs(latest - at) >= FLAP_SPACING_SECONDS for at in spaced):
                bisect.insort(spaced, latest)
            self._flapped[signal.machine] = signal.interface
            for link in links:
                yield from self._flap(link, signal.machine, earliest, latest, now)

    def end_batch(self, now: float) -> Iterator[Condition]:
        """Ports are judged last, when the batch's links have explained what they can."""
        flapped, self._flapped = self._flapped, {}
        for machine, interface in flapped.items():
            times = self._evidence.own_flaps[machine]
            standing = self.port_blame(machine, now)
            if self._flaps_on_its_own(machine):
                span = duration(self._settings.port_seconds)
                reason = f"it flapped {self._settings.port_flaps} times in {span} on its own"
                yield from self._blame_port(machine, interface, reason, now, by_flaps=True)
            elif standing and times:
                standing.last_at = now
            yield from self._flaps_often(machine, interface, now)
            del times[: bisect.bisect_left(times, max(times, default=0) - self._settings.port_seconds)]

    def _flaps_often(self, machine: str, interface: str | None, now: float) -> Iterator[Condition]:
        """Too slowly for T5."""
        times, day = self._evidence.spaced_flaps.get(machine, []), self._settings.evidence_seconds
        del times[: bisect.bisect_left(times, now - day)]
        needed = self._policy.hosts[machine].limits.get(FLAPS_OFTEN.code, FLAPS_OFTEN.limit or 0)
        if times and len(times) >= needed and not self.port_blame(machine, now):
            reason = f"{interface or 'its port'} flapped {len(times)} times in {duration(day)} on its own"
            yield Condition(now, "machine", machine, "S2", reason, interface=interface, code=FLAPS_OFTEN.code)

    def port_blame(self, machine: str, now: float) -> PortBlame | None:
        blame = self._evidence.blamed_ports.get(machine)
        return blame if blame and now - blame.last_at < self._settings.port_seconds else None

    def _flaps_on_its_own(self, machine: str) -> bool:
        times, settings = self._evidence.own_flaps.get(machine, []), self._settings
        spans = zip(times, times[settings.port_flaps - 1 :], strict=False)
        return any(last - first <= settings.port_seconds for first, last in spans)

    def _blame_port(
        self, machine: str, interface: str | None, reason: str, now: float, by_flaps: bool = False
    ) -> Iterator[Condition]:
        standing = self.port_blame(machine, now)
        if standing:
            standing.last_at, standing.by_flaps = now, standing.by_flaps and by_flaps
            return
        self._evidence.blamed_ports[machine] = PortBlame(reason, now, by_flaps)
        yield Condition(now, "port", machine, "T5", reason, interface=interface)

    def _joins_episode(self, link: str, machine: str, at: float) -> bool:
        """One machine alone does not keep an episode going: by then its flaps are its own."""
        episode = self._evidence.episodes.get(link, {})
        others = [last for name, last in episode.items() if name != machine or not machine]
        if not others or at - max(others) > self._settings.link_quiet_seconds:
            return False
        self._note_episode(link, machine, at)
        return True

    def _note_episode(self, link: str, machine: str, at: float) -> None:
        episode = self._evidence.episodes.setdefault(link, {})
        episode[machine] = max(at, episode.get(machine, at))
        self._evidence.blamed_links[link] = max(episode.values())
        self.troubled.add(link)

    def _flap(self, link: str, machine: str, earliest: float, latest: float, now: float) -> Iterator[Condition]:
        needed, window = self._policy.witnesses_needed(link), self._settings.link_seconds
        if needed is None:
            return
        flaps = self._evidence.flaps.setdefault(link, [])
        del flaps[: bisect.bisect_left(flaps, (min(latest, now) - FLAPS_KEPT_SECONDS,))]
        bisect.insort(flaps, (latest, earliest, machine))
        start = bisect.bisect_left(flaps, (earliest - window,))
        end = bisect.bisect_left(flaps, (latest + window + self._settings.link_quiet_seconds + 1,))
        near = [flap for flap in flaps[start:end] if flap[1] <= latest + window]
        for opens in sorted({flap[0] for flap in near if flap[0] <= latest}):
            together = [flap for flap in near if flap[0] >= opens and flap[1] <= opens + window]
            machines = list(dict.fromkeys(flap[2] for flap in together))
            if len(machines) >= needed:
                for at, _earliest, name in together:
                    self._note_episode(link, name, at)
                self._explain([flap for flap in self._evidence.flaps.pop(link) if flap[0] >= opens])
                span = duration(max(window, *(flap[0] - flap[1] for flap in together)))
                yield Condition(now, "link", link, "T4", f"{listed(machines)} flapped within {span}")
                return

    def _explain(self, flaps: list[tuple[float, float, str]]) -> None:
        for at, _earliest, machine in flaps:
            if at in self._evidence.spaced_flaps.get(machine, ()):
                self._evidence.spaced_flaps[machine].remove(at)
            times = self._evidence.own_flaps.get(machine, [])
            if at not in times:
                continue
            was_enough = self._flaps_on_its_own(machine)
            times.remove(at)
            blame = self._evidence.blamed_ports.get(machine)
            if blame and blame.by_flaps and was_enough and not self._flaps_on_its_own(machine):
                del self._evidence.blamed_ports[machine]
                self.cleared.append(machine)

    def judge_ports(self, down: Mapping[str, list[str]], now: float) -> Iterator[Condition]:
        """`down` has the ports that each machine just surveyed has lost."""
        since = self._evidence.ports_down
        for machine, ports in down.items():
            before = since.pop(machine, {})
            self._evidence.links_of_ports_down.pop(machine, None)
            if ports:
                links_of = self._policy.hosts[machine].links_of
                self._evidence.links_of_ports_down[machine] = {port: links_of(port) for port in ports}
                since[machine] = {port: min(before.get(port, now), now) for port in ports}
        by_link: dict[str, list[str]] = {}
        for machine in filter(self._policy.hosts.__contains__, since):
            for link in {link for port in since[machine] for link in self._policy.hosts[machine].links_of(port)}:
                by_link.setdefault(link, []).append(machine)
        dead = {link for link, names in by_link.items() if len(names) >= (self._policy.witnesses_needed(link) or 1e9)}
        for machine in (name for name in down if name in since):
            for port, at in since[machine].items():
                if now - at < self._settings.port_down_seconds:
                    continue
                links = sorted(dead.intersection(self._policy.hosts[machine].links_of(port)))
                if not links:
                    yield from self._blame_port(machine, port, f"{port} was in use, and is down or gone", now)
                for link in links:
                    if not self._joins_episode(link, "", now):
                        self._note_episode(link, "", now)
                        yield Condition(now, "link", link, "T4", f"{listed(sorted(by_link[link]))} have no carrier")

    def judge_silence(self, silent: Mapping[str, list[str]], now: float) -> Iterator[Condition]:
        """`silent` has, for each link, the silent machines whose SSH it carries."""
        before = self._evidence.silent_links
        dead = [link for link, names in silent.items() if len(names) >= (self._policy.witnesses_needed(link) or 1e9)]
        self._evidence.silent_links = dead
        # When the link comes back, the machines tell of their flaps, which are the same episode.
        for link in {*before, *dead}:
            self._note_episode(link, "", now)
        for link in dead:
            if link not in before:
                yield Condition(now, "link", link, "T6", f"{listed(silent[link])} are silent at once")
