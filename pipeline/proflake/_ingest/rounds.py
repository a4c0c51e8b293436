"""Deciding and writing many runs, beside each other and beside other writers.

All decisions of a round are made on one state of the lake. A plan waits for the next round if another plan of this
one has its capture, needs its records or may free its name, and so does one whose commit lost a race.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace as changed

from proflake._errors import InputError, LakeError
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._ingest.jobs import Job, Relocation, outcome_of
from proflake._ingest.one_run import Result, failure
from proflake._ingest.outcome import Outcome
from proflake._ingest.progress import progress
from proflake._ingest.rules import Decision, NameTakenError
from proflake._io import storage
from proflake._lake import commit, layout
from proflake._lake.inventory import Inventory
from proflake._lake.storage import Store, explained

Each = Callable[..., Iterable[None]]
Decide = Callable[[RunPlan], Decision]
Decider = Callable[[Sequence[RunPlan], Each], Decide]
"""Given a round's plans and a `map` that uses threads, returns the function that decides on each of them."""
WriteAll = Callable[[Store, Sequence[Job]], Iterator[tuple[int, Result]]]
"""Does the jobs, on this machine or on Spark, and yields the index and result of each."""

_ATTEMPTS = 3


def in_rounds(
    store: Store, inventory: Inventory, plans: Sequence[RunPlan], decider: Decider, write: WriteAll | None, threads: int
) -> list[Outcome]:
    """Return what became of each plan. Without `write`, nothing changes, and the outcomes say what would."""
    rounds = _Rounds(store, inventory, plans, decider, threads)
    if write is None:
        return rounds.predict()
    rounds.remove_superseded()
    pending = list(range(len(plans)))
    while pending:
        pending = rounds.play(pending, write)
    return rounds.final_outcomes()


class _Rounds:
    """Plans are known by their place in `plans`."""

    def __init__(
        self, store: Store, inventory: Inventory, plans: Sequence[RunPlan], decider: Decider, threads: int
    ) -> None:
        self._store, self._inventory, self._plans, self._decider, self._threads = (
            store,
            inventory,
            plans,
            decider,
            threads,
        )
        self._outcomes: dict[int, Outcome] = {}
        self._seconds = [0.0] * len(plans)
        self._lost: dict[int, list[Job]] = {}
        self._name_taken: set[int] = set()
        self._hashes_tried: set[str] = set()

    def play(self, pending: list[int], write: WriteAll) -> list[int]:
        """Decide on the pending plans and do what can be done now. Return the plans that are left."""
        ready, waiting = self._share_out(self._decide(pending))
        jobs = {at: job for at, job in ready.items() if isinstance(job, Job)}
        for at, decision in ready.items():
            if isinstance(decision, Relocation) and not self._relocate(at, decision):
                waiting.append(at)
        places, absorbed = list(jobs), []
        for index, (outcome, lost_race) in write(self._store, list(jobs.values())) if jobs else ():
            self._outcomes[at := places[index]] = outcome
            self._seconds[at] += outcome.seconds
            if lost_race:
                self._lost.setdefault(at, []).append(jobs[at])
                waiting += [at] * (len(self._lost[at]) < _ATTEMPTS)
            elif outcome.run_id:
                absorbed += jobs[at].absorbed
        if ready:
            with explained(self._store.url, "write to"):
                commit.remove_superseded(self._store, absorbed)
            self._inventory.reload()
            self.remove_superseded()
        if any(job.changes_name and self._outcomes[at].run_id for at, job in jobs.items()):
            waiting += self._name_taken
        return sorted(waiting)

    def remove_superseded(self) -> None:
        with explained(self._store.url, "write to"):
            commit.remove_superseded(self._store, self._inventory.superseded)

    def _decide(self, pending: list[int]) -> dict[int, Job | Relocation]:
        """Return the decisions that call for work. The others become outcomes."""

        def decide_on(at: int) -> Decision:
            started, plan = time.monotonic(), self._plans[at]
            self._name_taken.discard(at)
            try:
                with explained(self._store.url, "read"):
                    decision = decide(plan)
                # A job replaces only the run that it found. If nobody won a race, a new attempt is safe.
                if isinstance(decision, Job) and any(
                    job.displaced != decision.displaced for job in self._lost.get(at, ())
                ):
                    raise LakeError(f"another writer changed the run {decision.plan.name!r} meanwhile; try again")
                return decision
            except Exception as error:
                if isinstance(error, NameTakenError):
                    self._name_taken.add(at)
                return failure(plan, error)
            finally:
                self._seconds[at] += time.monotonic() - started

        # Deciding at most hashes the inputs, which threads do well. So a rerun with nothing new starts no process.
        work = {}
        with ThreadPoolExecutor(self._threads) as threads, progress("checking", len(pending), unit="run") as advance:
            each = threads.map if len(pending) > 1 else map
            decide = self._decider([self._plans[at] for at in pending], each)
            for at, decision in zip(pending, each(decide_on, pending), strict=True):
                if isinstance(decision, Outcome):
                    self._outcomes[at] = decision
                else:
                    work[at] = decision
                advance(1)
        return work

    def _share_out(self, work: dict[int, Job | Relocation]) -> tuple[dict[int, Job | Relocation], list[int]]:
        """Return the work that can be done side by side, and the plans that must wait for it."""
        ready, waiting, claimed = {}, [], set[str]()
        for at, decision in sorted(work.items(), key=lambda item: _turn(item[1])):
            if claimed.isdisjoint(claims := decision.claims - self._hashes_tried):
                ready[at] = decision
                claimed |= claims
            else:
                waiting.append(at)
        # If a file fails, its copies need not wait for each other.
        self._hashes_tried |= {job.shared_hash for job in ready.values() if isinstance(job, Job) and job.shared_hash}
        return dict(sorted(ready.items())), waiting

    def _relocate(self, at: int, relocation: Relocation) -> bool:
        """Change the run's record, unless another writer has changed it first. Say whether the plan is done."""
        record = relocation.record
        try:
            with explained(self._store.url, "write to"):
                found = commit.amend(self._store, record.key, lambda now: relocation.columns if now == record else {})
        except LakeError as error:
            # A lake that may only be read still has the run, if all that was to be noted is a file's version.
            self._outcomes[at] = (
                failure(self._plans[at], error) if "sources" in relocation.columns else relocation.outcome
            )
            return True
        self._outcomes[at] = relocation.outcome
        return found == record

    def final_outcomes(self) -> list[Outcome]:
        """A run that was added may have lost its capture to another job's since. Its plan is then `unchanged`."""

        def is_stored(outcome: Outcome) -> bool:
            record = self._inventory.get(layout.name_key(outcome.run or ""))
            return record is not None and record.run_id == outcome.run_id

        written = {at: outcome for at, outcome in self._outcomes.items() if outcome.status == "added"}
        if gone := [at for at, outcome in written.items() if not is_stored(outcome)]:
            self._decide(gone)
            self._outcomes |= {at: written[at] for at in gone if self._outcomes[at].status != "unchanged"}
        return [changed(self._outcomes[at], seconds=round(seconds, 6)) for at, seconds in enumerate(self._seconds)]

    def predict(self) -> list[Outcome]:
        """Only decoding tells whether a file is timed, so here a copy counts as timed if its format can be."""
        ready, _ = self._share_out(work := self._decide(list(range(len(self._plans)))))
        for at, decision in work.items():
            plan = self._plans[at]
            if isinstance(decision, Relocation):
                is_retagged = decision.outcome.status == "replaced"
                self._outcomes[at] = changed(decision.outcome, status="would_replace" if is_retagged else "unchanged")
            elif at not in ready and not decision.displaced and "timings" in KINDS[plan.kind].provides:
                self._outcomes[at] = outcome_of(plan, "unchanged", "another of the inputs has the same capture")
            else:
                self._outcomes[at] = changed(
                    decision.outcome(), status="would_replace" if decision.replaces else "would_add"
                )
        leaving = {
            job.continued.run for job in work.values() if isinstance(job, Job) and job.continued and job.changes_name
        }
        for at in self._name_taken:
            if self._plans[at].name in leaving:
                self._outcomes[at] = outcome_of(self._plans[at], "would_add")
        return self.final_outcomes()


def _turn(work: Job | Relocation) -> tuple[int, float]:
    """Runs that follow their files go first, since they free names. Of copies, the oldest file is the original."""
    if isinstance(work, Relocation) or work.changes_name:
        return 0, 0
    with suppress(InputError):
        return 1, storage.modified(work.plan.sources[0].entry) if work.shared_hash else 0
    return 1, 0
