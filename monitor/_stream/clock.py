"""The time as a stream believes it. Only that makes anything expire, or become final."""

from monitor._base.clock import DAY, HOUR, MINUTE, SECOND, Clock
from monitor._base.state import State, States

_STEADY = MINUTE
"""The machine's clock is believed while it is this near to the time that has really passed."""
_BETWEEN_RUNS = 36 * HOUR
"""So is a pause of up to this length, which covers a nightly job."""
_CONFIRMED_AFTER = 20 * HOUR
"""And so is any jump, once it has stood for this long with no record to speak against it."""
_NEAR = 2 * DAY
"""Records that are no older than this bear out a clock that has been put back."""
_SILENT_SECONDS = 10


class ClockState(State):
    believed: int | None = None
    doubted: int | None = None
    """What the machine's clock read when it was first doubted."""
    newest: int = 0
    """The latest time that a record has stated."""
    latest: int = 0
    """Nothing has been stamped with a later time."""


class StreamClock(Clock):
    """It runs on by the time that really passes, and follows a jump of the machine's clock as far
    as the records bear that out."""

    def __init__(self, machine: Clock, states: States) -> None:
        self._machine = machine
        self.state = states.keep("clock", ClockState())
        self._set_at = machine.elapsed()
        self._is_starting = True
        self._gain = 0
        """How far the records' times have moved on since the last ``confirm``."""
        self._silent_since = machine.elapsed()
        """Or else since the machine's clock has been ahead, if that is later."""

    def elapsed(self) -> float:
        return self._machine.elapsed()

    def now(self) -> int:
        """The later of the two times, so that nothing which is stamped with it expires early."""
        return max(self._machine.now(), self.believed)

    @property
    def believed(self) -> int:
        wall = self._machine.now()
        if self.state.believed is None:
            return wall
        believed = self.state.believed + round((self.elapsed() - self._set_at) * SECOND)
        # Where records state no times, nothing could bear out a clock that has been set right.
        return wall if not self.state.newest and wall < believed <= wall + _NEAR else believed

    def _believe(self, moment: int) -> None:
        self.state.believed = moment
        self._set_at = self.elapsed()

    def note_records(self, newest: int) -> None:
        """Take the latest time that some new records state."""
        state = self.state
        wall = self._machine.now()
        newest = min(newest, self.now())
        if wall - _NEAR <= newest <= wall + _STEADY < self.believed:
            self._believe(wall)
            state.newest = 0
        self._gain += max(newest - (state.newest or newest - 1), 0)
        state.newest = max(state.newest, newest)
        self._silent_since = self.elapsed()

    def confirm(self) -> int:
        """Give the believed time. The sources must have been read to their ends."""
        state = self.state
        wall = self._machine.now()
        believed = self.believed
        if believed < wall:
            believed += self._gain if self._is_starting else 0
            believed = min(max(believed, state.newest), wall)
        leeway = _BETWEEN_RUNS if self._is_starting else _STEADY
        if -_STEADY <= wall - believed <= leeway:
            believed = wall
            state.doubted = None
        elif self._gain or state.doubted is None or wall < state.doubted:
            state.doubted = wall
        elif wall - state.doubted >= _CONFIRMED_AFTER:
            believed = wall if wall < believed else max(state.doubted, believed)
            state.doubted = wall
        self._believe(believed)
        self._is_starting = False
        self._gain = 0
        return believed

    @property
    def has_jumped_ahead(self) -> bool:
        """Whether the machine's clock is further on than a pause between two runs explains."""
        return self._machine.now() - self.believed > _BETWEEN_RUNS

    def was_put_back(self) -> bool:
        """Whether some stamps lie ahead. It says so once."""
        was_ahead = self.state.latest > self.now() + _STEADY
        self.state.latest = self.now() if was_ahead else max(self.state.latest, self.now())
        return was_ahead

    @property
    def is_due(self) -> bool:
        """Whether ``confirm`` would come to another time than has passed."""
        wall = self._machine.now()
        if abs(wall - self.believed) <= _STEADY:
            return False
        doubted = self.state.doubted
        return self._is_starting or doubted is None or wall - doubted >= _CONFIRMED_AFTER

    def for_text(self) -> int:
        """The time by which carried text is erased. It must not linger on an idle stream, so there
        the machine's clock is soon believed."""
        if self._machine.now() - self.believed <= _STEADY:
            self._silent_since = self.elapsed()
        is_silent = self.elapsed() - self._silent_since >= _SILENT_SECONDS
        return self.now() if is_silent else self.believed
