"""Looking for modes that every Gibbs chain missed.

Chains that are all caught in one mode agree with each other. So short chains, *scouts*, are started
in the places that the others seldom or never went to, held there while the other variables adapt,
and then let go. A place is likely to matter only if a scout stays long.

A *place* is a state of a variable or an entry of a table, numbered as in a sweep's tally. The
variable or table is its *group*. Every rare state is visited or proved impossible. Rare entries,
which reveal modes made of states that are each common, are too many for that and are sampled.
In a large table or gate a sample would miss the one that matters, so its ``peaks`` get scouts too.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from ...model.support import Flags
from ...numerics.arrays import Floats, Ints
from .chains import Chains
from .peaks import Peak

_RARE = 0.02  # a place is rare under this share of an even split of its group
_FEW_BATCHES = 20  # it is also rare if its visits fall in fewer: a short stay in a mode may be luck
_SCATTERED = 0.2  # unless such places hold this much of their group, as when there are simply many
_VISITS_PER_ENTRY = 10  # with fewer, a table's entries go unseen by chance and tell nothing
_LONG_STAY = 0.01  # of all the chains' sweeps
_SCOUTS = 48  # for the states, unless more are needed, and as many again for the entries
_MOST_SCOUTS = 512
_HOLD = 50  # sweeps for which a scout is held in place
_LOOK = 20  # sweeps between looks at whether a scout is back
_ASTRAY = 0.2  # standard deviations of one draw, by which a look must exceed a belief for a scout to be away
_LEAST_PATIENCE = 200  # sweeps; by chance alone, a scout is not astray at ten looks running

_Start = tuple[Ints, list[int]]  # every variable's state, and the variables to hold


class Scouts:
    """Follows up the ``tally`` of this many ``sweeps``. ``squares`` sums the square of each batch's part."""

    def __init__(self, chains: Chains, tally: Floats, squares: Floats, sweeps: int) -> None:
        self._chains = chains
        self._patience = max(_LOOK, _LONG_STAY * sweeps)
        model = chains.model
        self._scopes = [*([v] for v in range(len(model.variables))), *model.scopes]
        #: By group: its first place.
        self._first = np.concatenate([model.state_at[:-1], len(chains.owner) + model.families.table_at])
        self._group = np.repeat(np.arange(len(self._scopes)), np.diff(self._first))
        watched = np.concatenate([chains.varies, self._open_entries(sweeps)])
        slight = tally * self._in_group(watched) < _RARE * sweeps
        sporadic = tally**2 < _FEW_BATCHES * squares
        self._rare = watched & (slight | sporadic & (self._in_group(tally * sporadic) < _SCATTERED * sweeps))
        self._waiting: deque[tuple[int, int]] = deque()  # the rare states that are still unexplored

    def run(self) -> tuple[Floats, set[int]]:
        """By variable, the longest stay in a rare place, in sweeps; and those that cannot be vouched for."""
        longest = np.ones(len(self._scopes))
        for states, held in self._starts():
            self._chains.sweep(states, _HOLD, held=held)
            longest = np.maximum(longest, self._stays(states))
            if longest.max() > self._patience:
                self._waiting.clear()
                break
        stays = np.ones(len(self._chains.model.variables))
        for scope, stay in zip(self._scopes, longest.tolist(), strict=True):
            if stay > 1:
                stays[scope] = np.maximum(stays[scope], stay)
        stuck = np.intersect1d(np.flatnonzero(stays > self._patience), self._chains.free)
        return stays, {*stuck.tolist(), *(v for v, _ in self._waiting)}

    def _in_group(self, by_place: Floats | Flags) -> Floats:
        """For each place, the total over its group."""
        return np.bincount(self._group, by_place).astype(np.float64)[self._group]

    def _open_entries(self, sweeps: int) -> Flags:
        """Whether each entry of the tables is one to watch."""
        model = self._chains.model
        is_open = self._chains.open
        at = model.state_at
        table_at = model.families.table_at.tolist()
        entries = model.families.tables > 0
        free = set(self._chains.free.tolist())
        for f, scope in enumerate(model.scopes):
            own = entries[table_at[f] : table_at[f + 1]]
            if f in model.gates or len(free.intersection(scope)) < 2:
                own[:] = False
            else:
                own &= reduce(np.logical_and.outer, [is_open[at[v] : at[v + 1]] for v in scope]).ravel()
                own &= np.count_nonzero(own) * _VISITS_PER_ENTRY <= sweeps
        return entries

    def _stays(self, states: Ints) -> Floats:
        """By group: how long a scout that is let go spends in rare places before it is back."""
        stays = np.zeros(len(self._scopes))
        away = np.ones(len(self._scopes), bool)
        while away.any() and stays.max() <= self._patience:
            spent = np.bincount(self._group, self._rare * self._chains.sweep(states, _LOOK))
            stays += away * spent
            away &= spent > _LOOK / 2
        return stays

    def _starts(self) -> Iterator[_Start]:
        chains = self._chains
        rare = chains.rng.permutation(np.flatnonzero(self._rare))
        for place in rare[rare < len(chains.owner)].tolist():
            self._waiting.extend(self._meaning(place).items())
        yield from self._in_every_state()
        share = 1 + min(len(rare) // _SCOUTS, len(chains.free) // 16)
        for places in np.resize(rare, (_SCOUTS, share)).tolist() if len(rare) else ():
            wishes = {v: x for place in places for v, x in self._meaning(place).items()}
            if (states := chains.support.find(chains.rng, wishes)) is None:
                return
            yield states, list(wishes)

    def _in_every_state(self) -> Iterator[_Start]:
        waiting = self._waiting
        share = 1 + len(self._waiting) // _SCOUTS
        for _ in range(_MOST_SCOUTS):
            group = [waiting.popleft() for _ in range(min(share, len(waiting)))]
            wishes = dict(group)
            held = list[int]()
            if not group or (states := self._chains.support.find(self._chains.rng, wishes)) is None:
                waiting.extend(group)
                return
            for v, x in wishes.items():
                if states[v] == x:
                    held.append(v)
                elif held:  # one that is refused before any is granted is impossible in itself
                    waiting.append((v, x))
            waiting.extend((v, x) for v, x in group if wishes[v] != x)
            yield states, held

    def _meaning(self, place: int) -> dict[int, int]:
        """The state of each variable that a place stands for."""
        group = self._group[place]
        scope = self._scopes[group]
        cards = self._chains.model.cards
        states = np.unravel_index(place - self._first[group], [cards[v] for v in scope])
        return dict(zip(scope, map(int, states), strict=True))


class PeakScouts:
    """Starts a scout at each peak. It is away for as long as it favours some state above its belief.

    Counting visits would not do, since in a large table every entry is rare.
    """

    def __init__(self, chains: Chains, beliefs: Floats, sweeps: int) -> None:
        self._chains = chains
        self._beliefs = beliefs
        self._margin = _ASTRAY * np.sqrt(beliefs * (1 - beliefs)) + 1 / sweeps
        self._patience = max(_LEAST_PATIENCE, _LONG_STAY * sweeps)

    def run(self, peaks: Iterable[Peak]) -> tuple[Floats, set[int]]:
        """By state, the most sweeps that one stay gained for its variable; and the variables that stuck."""
        chains = self._chains
        gains = np.zeros(len(chains.model.variables))
        for states, held in self._starts(list(peaks)):
            chains.sweep(states, _HOLD, held=held)
            away = chains.varies & np.isin(chains.owner, held)
            gained = np.zeros(len(away))
            for _ in range(1 + int(self._patience / _LOOK)):
                excess = chains.sweep(states, _LOOK)[: len(away)] / _LOOK - self._beliefs
                away &= excess > self._margin
                gained += away * excess * _LOOK
                if not away.any():
                    break
            np.maximum.at(gains, chains.owner, gained)
            if away.any():
                return gains[chains.owner], set(chains.owner[away].tolist())
        return gains[chains.owner], set()

    def _starts(self, waiting: list[Peak]) -> Iterator[_Start]:
        """One scout serves all the peaks that are possible together."""
        chains = self._chains
        for _ in range(_MOST_SCOUTS):
            wishes: Peak = {}
            for peak in waiting:
                if all(wishes.get(v, x) == x for v, x in peak.items()):
                    wishes |= peak
            if not wishes or (states := chains.support.find(chains.rng, wishes)) is None:
                return
            granted = {v: x for v, x in wishes.items() if states[v] == x}
            # The first has been granted as far as it ever can be.
            waiting = [peak for peak in waiting[1:] if not peak.items() <= granted.items()]
            yield states, list(granted)
