"""One session in memory: a cache of its journal that is thrown away whenever the two might disagree."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

import orjson

from infoloop.notices import DataError
from infoloop.online import Experiment
from infoloop.online.experiment import Played
from infoloop.online.spec import SessionSpec
from infoloop.runtime import saved
from infoloop.runtime.log import find, no_session
from infoloop.runtime.messages import Details, Step, pack, reply_in, unpack
from infoloop.runtime.refusals import Busy, OutOfOrder
from infoloop.store import journal
from infoloop.store.database import Database
from infoloop.store.journal import Entry
from infoloop.store.sessions import Record

# A commit loses only to a stop or to another writer's step, and each happens once.
_ATTEMPTS = 4
# Several in a row, since on a busy machine any one step may be interrupted.
_SLOW_STEPS, _SLOW_SECONDS = 8, 2e-3

logger = logging.getLogger(__name__)


# A step that is computed and not yet committed: its entry, the experiment after it, and the limits that it crossed.
Draft = tuple[Entry, Experiment, int]


class Session:
    """One caller at a time: `lock` says who. `step` and `load` may take long, and belong in a thread."""

    def __init__(
        self,
        database: Database,
        record: Record,
        append: Callable[[Entry], bool],
        count_crossings: Callable[[int], None],
    ) -> None:
        self._database = database
        self._append = append
        self._count_crossings = count_crossings
        self._last: Entry | None = None
        self._slow_steps = 0
        self._preparing = 0.0
        self.record = record
        self.experiment: Experiment | None = None
        self.lock = asyncio.Lock()
        self.used = time.monotonic()
        self.size = 0
        """The bytes that the experiment's state takes."""
        self.unsaved = 0.0
        """The seconds of computing that the next load would have to repeat."""
        self.unflushed = False
        """Whether the session has just finished. No later step would show that a power cut had taken its end."""

    @property
    def slow(self) -> bool:
        """Whether its steps compute for so long that they would hold up other plants."""
        return self._slow_steps >= _SLOW_STEPS

    def step(self, step: Step) -> Entry:
        """Take a step or recognise a repeated one, whatever other servers have done meanwhile."""
        entry = self._entry_for(step)
        if self.unflushed:
            self._database.flush()
            self.unflushed = False
        return entry

    def try_step(self, step: Step) -> Entry | None:
        """Compute and commit a step from memory alone, or return None if memory turns out not to be enough."""
        draft = self.draft(step)
        return self.accept(*draft) if draft and self._append(draft[0]) else None

    def draft(self, step: Step) -> Draft | None:
        """Compute a step, if it is the next one in memory. Once its entry is committed, `accept` it."""
        experiment, record, self.used = self.experiment, self.record, time.monotonic()
        if experiment is None or step.t != experiment.t:
            return None
        # Until the commit, memory is ahead of the journal. If anything fails on the way, it is not put back.
        self.experiment = None
        if record.stopped:
            experiment.stop()
        crossings, start = experiment.crossings, time.perf_counter()
        try:
            reply = experiment.step(step.x, step.applied, step.gap)
        except DataError:
            self.experiment = experiment
            raise
        seconds, self._preparing = self._preparing + time.perf_counter() - start, 0.0
        self.unsaved += seconds
        self._slow_steps = self._slow_steps + 1 if seconds > _SLOW_SECONDS else 0
        notice = orjson.dumps(reply.notice).decode() if reply.notice else None
        entry = Entry(
            record.key,
            step.t,
            *step.journalled(),
            time.time(),
            record.stopped,
            pack(reply.u),
            reply.status,
            _finite(reply.relative_error),
            notice,
            reply.environment,
        )
        return entry, experiment, experiment.crossings - crossings

    def accept(self, entry: Entry, experiment: Experiment, crossings: int) -> Entry:
        if entry.status != (self._last.status if self._last else "running"):
            self.unflushed = entry.status == "finished"
            # A session may go in and out of recovery many times a second.
            level = logging.INFO if entry.status in ("stopping", "finished") else logging.DEBUG
            fields = {"session": self.record.id, "t": entry.t, "why": reply_in(entry).get("notice")}
            logger.log(level, "session is %s", entry.status, extra=fields)
        self.experiment, self._last = experiment, entry
        if crossings:
            self._count_crossings(crossings)
        return entry

    def prepare(self) -> None:
        """Do the next step's work as far as it needs no measurement. If that fails, memory is not put back."""
        if experiment := self.experiment:
            self.experiment, start = None, time.perf_counter()
            experiment.prepare()
            self.experiment, self._preparing = experiment, self._preparing + time.perf_counter() - start

    def prepare_if_free(self) -> None:
        if not (self.lock.locked() or self.slow):
            self.prepare()

    def current(self, last: Entry | None) -> Experiment | None:
        """The experiment, if it has seen `last`, an entry that was the journal's newest a moment ago."""
        return self.experiment if self.experiment and self.experiment.t > (last.t if last else -1) else None

    def load(self) -> Experiment:
        """Bring memory level with the journal, from where it is or from the latest snapshot."""
        experiment, self.experiment = self.experiment, None
        self.record = find(self._database, self.record.id)
        known = self._last and journal.read(self._database, self.record.key, [self._last.t])
        if experiment is None or (self._last and known != [self._last]):
            experiment = self._restore()
        self._last = journal.last(self._database, self.record.key)
        start, length = time.perf_counter(), self._last.t + 1 if self._last else 0
        for entry in journal.entries(self._database, self.record.key, experiment.t, length):
            if entry.stopped:
                experiment.stop()
            x = [None if math.isnan(value) else value for value in unpack(entry.x)]
            applied = list(unpack(entry.applied)) if entry.applied else None
            played = Played(list(unpack(entry.u)), ending=entry.status in ("stopping", "finished"))
            experiment.step(x, applied, entry.gap, played)
        experiment.prepare()
        self.unsaved += time.perf_counter() - start
        if experiment.t != length:
            raise Busy("contended", "this session changed while it was read; send the request again")
        self.experiment = experiment
        return experiment

    def details(self, record: Record, experiment: Experiment) -> Details:
        return Details.of(
            record,
            self._last,
            information=_finite(experiment.information),
            crossings=experiment.crossings,
            warnings=experiment.warnings,
            travel=experiment.travel.tolist(),
        )

    def snapshot(self, experiment: Experiment) -> saved.Arrays:
        arrays = experiment.snapshot()
        self.size = sum(array.nbytes for array in arrays.values())
        return arrays

    def _entry_for(self, step: Step) -> Entry:
        for _ in range(_ATTEMPTS):
            if entry := self.try_step(step):
                return entry
            experiment = self.load()
            if self._last and step.repeats(self._last):
                return self._last
            if step.t != experiment.t:
                raise OutOfOrder(step.t, experiment.t)
        raise Busy("contended", "other writers keep changing this session; send the step again")

    def _restore(self) -> Experiment:
        spec, id = SessionSpec.model_validate_json(self.record.spec), self.record.id
        self.unsaved, start = 0.0, time.perf_counter()
        experiment = None
        if (arrays := saved.load_snapshot(self._database, id)) is not None:
            try:
                experiment = Experiment.restore(spec, dict(arrays))
            except DataError as error:
                logger.warning("replaying the whole journal", extra={"session": id, "why": error.message})
        if experiment is None:
            experiment = Experiment(spec)
            if self.record.prior_rows:
                if (prior := saved.load_prior(self._database, id)) is None:
                    raise no_session(id)
                experiment.learn(prior["x"], prior["u"])
                self.unsaved = time.perf_counter() - start
        self.snapshot(experiment)  # To learn its size.
        return experiment


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
