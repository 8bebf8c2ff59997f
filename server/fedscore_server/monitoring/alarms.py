"""The coordinator's side of updating: it closes batches, keeps the shadow, and turns its alarms into versions."""

import secrets
from collections.abc import Iterable
from datetime import date
from typing import Literal

from fedscore.federation.rounds import Consortium
from fedscore.federation.site import one_thread
from fedscore.monitoring.batches import EARLIER, Batch, SearchRun
from fedscore.monitoring.messages import DriftReport, Level, MonitorRequest
from fedscore.monitoring.shadow.learning import learn
from fedscore.monitoring.shadow.search import Verdict, events_needed
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.monitoring.shadow.updates import Update, is_out_of_date, ready_update
from fedscore.monitoring.versions import STEP_TITLES, Alarm, Evidence, Signal, Trial, Version
from fedscore.records import Record
from fedscore.scores.front import Front
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import AUTOMATIC, Decision, Registry

_STATE, _SINCE, _OFFERED = "shadow", "since", "offered"
"""The registry's keys for the state, the first day, and the terms that a version's binning offers."""
_ASKING = "asking"
"""Its key for the batch whose questions are under way."""
_WEEKS_BETWEEN_SEARCHES = 13
"""A search takes as long as a study, and finds little that the last did not until new patients have come."""
_LEVEL_DIGITS = 5
"""Significant figures of the levels in a request, which is sent often."""


class Watch(Record):
    """All that the coordinator keeps of one deployment's monitoring."""

    format: Literal[1] = 1
    decision: int
    decided_after: int = EARLIER
    deployed_after: int = EARLIER
    since: date
    shadow: Shadow
    closed: Batch | None = None
    taken: int = EARLIER - 1
    """The last batch that was learnt from, or given up. None is asked about anew, which would be a second charge."""
    learnt_until: date | None = None
    failure: str = ""
    """Why that batch gave no totals, if it gave none."""
    wanted: int | None = None
    """The first batch for a new search, while one waits for enough patients."""
    search: SearchRun | None = None
    searched: int = EARLIER
    """The last batch that a search has used."""
    searched_until: date | None = None


class Asking(Record):
    """A batch whose questions are under way: under which roster, of whom, and from which state."""

    proposal: str
    sites: tuple[str, ...]
    run: str
    watch: Watch


class Alarms:
    """Follows a deployed score. Its state is in the registry, so a restart loses nothing."""

    def __init__(self, registry: Registry, study: Study) -> None:
        self.registry, self._study, self._rules = registry, study, study.monitoring
        self._parsed: dict[str, Watch] = {}
        """The state that was stored last, by its text, since reading it again takes as long as a batch."""

    def deploy(
        self,
        score: Score,
        by: str,
        reason: str,
        since: date,
        front: Front | None = None,
        binning: Binning | None = None,
    ) -> Version:
        """Deploy a score that a person has chosen. The first day is that of the first deployment."""
        with self.registry.transaction():
            if not self.registry.current_decision():
                self.registry.remember(_SINCE, since.isoformat())
            version = self.registry.deploy(score, by, reason, front)
            if binning:
                offered = TrackedTerms.offered(score, binning, self._study.search.forbidden)
                self.registry.remember(f"{_OFFERED} {version.number}", offered.model_dump_json())
        return version

    def watch(self) -> Watch:
        """The state, brought up to the registry's latest decision."""
        with self.registry.transaction():
            text = self.registry.recall(_STATE)
            before = watch = self._parsed.get(text) or Watch.model_validate_json(text) if text else self._first_watch()
            for decision in self.registry.decisions_after(watch.decision):
                watch = self._after(watch, decision)
            return watch if text and watch is before else self._keep(watch)

    def request(self, paused: str = "") -> MonitorRequest:
        """What every site is told."""
        with self.registry.transaction():
            watch, version = self.watch(), self.registry.deployed()
        shadow = watch.shadow
        return MonitorRequest(
            decision=watch.decision,
            decided_after=watch.decided_after,
            deployed_after=watch.deployed_after,
            version=version,
            latest=self.registry.last_number("versions"),
            since=watch.since,
            closed=watch.closed,
            search=watch.search,
            paused=paused,
            tracked=shadow.tracked.terms,
            origin=None if shadow.origin == version.score else shadow.origin,
            earlier=shadow.earlier,
            first_level=shadow.first_level,
            levels=tuple(
                Level(each.batch, float(f"{each.level:.{_LEVEL_DIGITS}g}"), round(each.weeks, 3))
                for each in shadow.history
            ),
        )

    def receive_report(self, request: MonitorRequest, site: str, report: DriftReport) -> None:
        """Record what a site's own detectors have found. These are warnings, and start no update."""
        if report.fault:
            self.registry.warn(request.version.number, site, report.fault)
        known = {text for _, _, where, text in self.registry.warnings() if where == site} if report.inputs else set()
        for text in dict.fromkeys(str(drift) for drift in report.inputs if str(drift) not in known):
            self.registry.warn(request.version.number, site, text)

    def close(self, until: date) -> None:
        """Close the next batch, which the sites must then be told of. The first holds the earlier patients."""
        with self.registry.transaction():
            watch = self.watch()
            self._keep(watch, closed=Batch(number=watch.closed.number + 1 if watch.closed else EARLIER, until=until))

    def skip_to(self, batch: Batch) -> None:
        """Go on after a batch that the sites have closed already, if it is later. What they sent for it is lost."""
        with self.registry.transaction():
            if not (watch := self.watch()).closed or batch.number > watch.closed.number:
                self._keep(watch, closed=batch, taken=batch.number, search=None, wanted=None, searched=batch.number)
                self.registry.remember(_ASKING, "")

    def asking(self) -> Asking | None:
        """How the last batch is being asked about, if that has begun and not ended."""
        return Asking.model_validate_json(text) if (text := self.registry.recall(_ASKING)) else None

    def begin_asking(self, proposal: str, sites: Iterable[str]) -> Asking:
        """Fix all that the last batch's questions rest on, so that after a kill the very same are asked."""
        with self.registry.transaction():
            asking = Asking(
                proposal=proposal, sites=tuple(sorted(sites)), run=secrets.token_hex(16), watch=self.watch()
            )
            self.registry.remember(_ASKING, asking.model_dump_json())
        return asking

    def pool(self, consortium: Consortium, weeks_late: float) -> None:
        """Have the shadow learn from the batch that was closed last, which ended so many weeks ago."""
        watch = asking.watch if (asking := self.asking()) else self.watch()
        assert watch.closed
        batch, weeks = watch.closed, (watch.closed.until - (watch.learnt_until or watch.closed.until)).days / 7
        with one_thread():
            procedure = learn(watch.shadow, batch, weeks, self._study, consortium.allowance(self._study))
            shadow = consortium.run(procedure, "Pooling a batch")
        with self.registry.transaction():
            # A decision that was made meanwhile is applied after the batch, which was forecast before it.
            overtaken = bool(self.registry.decisions_after(watch.decision))
            self._keep(watch, shadow=shadow, taken=batch.number, learnt_until=batch.until, failure="")
            self.registry.remember(_ASKING, "")
            if not overtaken:
                self._act(weeks_late + weeks)
            self._start_search()

    def give_up(self, cause: str) -> None:
        """Record why the last batch gave no totals. Monitoring goes on with the next."""
        with self.registry.transaction():
            watch = self.watch()
            self._keep(watch, taken=watch.closed.number if watch.closed else watch.taken, failure=cause)
            self.registry.remember(_ASKING, "")

    def conclude(self, run: str, verdict: Verdict) -> None:
        """End a search. The shadow follows the terms that it found, and they reach a version only by leading."""
        with self.registry.transaction():
            watch = self.watch()
            if not watch.search or watch.search.run != run:
                return
            shadow = watch.shadow
            if verdict.found and verdict.offered and shadow.weights and verdict.found.form == shadow.deployed.form:
                shadow = shadow.tracking(verdict.found, verdict.offered, self._study.outcome)
            self._keep(watch, shadow=shadow, search=None)

    def _first_watch(self) -> Watch:
        """A registry of the first release has no first day, and may hold an alarm that waits for fresh patients."""
        if (alarm := self.registry.open_alarm()) and alarm.state != "waiting":
            self.registry.keep("the shadow has taken over, and needs no patients set aside")
        decision, since = self.registry.current_decision(), self.registry.recall(_SINCE)
        shadow = self._new_shadow(self.registry.deployed(), EARLIER)
        return Watch(
            decision=decision.number if decision else 0,
            since=date.fromisoformat(since) if since else date.today(),
            shadow=shadow,
        )

    def _new_shadow(self, version: Version, earlier: int) -> Shadow:
        text = self.registry.recall(f"{_OFFERED} {version.number}")
        offered = TrackedTerms.model_validate_json(text) if text else None
        return Shadow.of(version.score, offered, earlier)

    def _after(self, watch: Watch, decision: Decision) -> Watch:
        version, last = self.registry.version(decision.version), watch.closed.number if watch.closed else EARLIER
        shadow: Shadow | None = None
        if decision.act == "kept":
            shadow = watch.shadow.afresh()
        elif decision.act == "restored" or version.step:
            shadow = watch.shadow.following(version.score, is_update=decision.act == "deployed")
        shadow = shadow or self._new_shadow(version, last)
        deployed = watch.deployed_after if decision.act == "kept" else last
        changes = {"decision": decision.number, "decided_after": last, "deployed_after": deployed, "shadow": shadow}
        return watch.model_copy(update=changes)

    def _keep(self, watch: Watch, **changes: object) -> Watch:
        watch = watch.model_copy(update=changes)
        self.registry.remember(_STATE, text := watch.model_dump_json())
        self._parsed = {text: watch}
        return watch

    def _act(self, ahead: float) -> None:
        """Put the shadow's update forward. One that is waiting gives way only once it is out of date."""
        registry, watch = self.registry, self.watch()
        shadow, waiting = watch.shadow, registry.open_alarm()
        if waiting and waiting.candidate:
            if not is_out_of_date(shadow, registry.version(waiting.candidate).score, ahead):
                return
            registry.keep(f"version {waiting.candidate} was out of date before it was approved")
            # The lead so far was won for that version. The world is moving, so a little more will do for the next.
            watch = self.watch()
            self._keep(watch, shadow=watch.shadow.model_copy(update={"updated": shadow.week}))
            return
        if not (update := ready_update(shadow, self._study, ahead)):
            return
        self._propose(update)
        is_blind = not {*self._study.predictors} - {*self._study.search.forbidden} <= shadow.tracked.histograms.keys()
        if self._rules.allows("search") and watch.wanted is None and (update.step == "search" or is_blind):
            self._keep(
                watch,
                wanted=max(shadow.history[-min(update.lead.batches, len(shadow.history))].batch, watch.searched + 1),
            )

    def _propose(self, update: Update) -> None:
        registry, deployed, lead = self.registry, self.registry.deployed(), update.lead
        trial = Trial(step=update.step, gain=Estimate(value=round(lead.gain, 2)))
        evidence = Evidence(patients=round(lead.patients), batches=lead.batches, trials=(trial,), chosen=update.step)
        draft = Version(
            number=1,
            score=update.score,
            reason=STEP_TITLES[update.step],
            step=update.step,
            evidence=evidence,
            front_terms=deployed.front_terms,
        )
        version = registry.propose(draft)
        alarm = Alarm(
            number=len(registry.alarms()) + 1,
            version=deployed.number,
            time=registry.now(),
            signals=(Signal(fault=update.fault),),
            state="waiting",
            patients=evidence.patients,
            evidence=evidence,
            candidate=version.number,
        )
        registry.record(alarm)
        if update.step in self._rules.automatic:
            registry.approve(version.number, AUTOMATIC, "the study allows this step to go out by itself")

    def _start_search(self) -> None:
        watch = self.watch()
        if watch.wanted is None or watch.search or not watch.closed:
            return
        if watch.searched_until and (watch.closed.until - watch.searched_until).days < 7 * _WEEKS_BETWEEN_SEARCHES:
            return
        recent = [each for each in watch.shadow.history if each.batch >= watch.wanted]
        patients, events = sum(each.patients for each in recent), sum(each.information for each in recent)
        if patients >= self._rules.fresh_patients and events >= events_needed(self._study):
            search = SearchRun(run=secrets.token_hex(16), first=watch.wanted, last=watch.closed.number)
            self._keep(watch, wanted=None, search=search, searched=search.last, searched_until=watch.closed.until)
