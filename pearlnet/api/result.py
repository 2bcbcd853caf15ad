"""The result that users hold. What shows it is imported when first used."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..answer import Answer
from ..errors import OptionError
from ..model.labels import Label, spell
from ..system.files import FilePath
from ..views import beliefs

if TYPE_CHECKING:
    import pandas as pd

    from ..methods.factor import Factor
    from ..methods.family import FamilyBeliefs
    from ..views.explain.explanation import Explanation
    from ..views.log.log import Log
    from ..views.notebook import Replay
    from ..views.record.timeline import Timeline


class Result(Answer):
    """A belief for every variable, by name, and what kind of answer they are."""

    def __init__(self, answer: Answer) -> None:
        self.__dict__ = answer.__dict__

    @cached_property
    def log(self) -> "Log | None":
        """The messages that were sent; None after ``infer`` or ``log=False``."""
        if not self.recording:
            return None
        from ..views.log.log import Log

        return Log.of(self)

    def family(self, name: Label) -> "Factor":
        """The joint belief of a variable's parents and itself, in that order, or of a factor's variables."""
        return self._families.of(name)

    def explain(self, name: Label, *, normalise: bool = True) -> "Explanation":
        """A belief's formula with the actual numbers, and which observations came through which neighbour.

        Without ``normalise`` the messages are the textbooks': λ(x) = P(e⁻ | x), and π(x) = P(x, e⁺).
        """
        from ..views.explain.derivation import explain_belief
        from ..views.explain.textbook import textbook_of
        from ..views.explain.without_log import explain_mixture

        if self.method == "cutset":
            if not normalise:
                raise OptionError(
                    "a belief by cutset is a sum of runs; only their messages can be unnormalised"
                )
            return explain_mixture(self, spell(name))
        if self.recording and self.recording.complete and self.log is not None:
            return self.log.explain(spell(name), normalise=normalise)
        if not normalise:
            return textbook_of(self._ending).explain_belief(spell(name), settled=True)
        return explain_belief(self._ending, spell(name), settled=True)

    def error(self, reference: Mapping[Any, Any]) -> float:
        """The mean Hellinger distance from a result or from beliefs by name, as in ``errors``."""
        from ..convergence.tracking import Score

        return Score(self.model, reference, self.readout.findings).of(self.readout.beliefs)

    def save_html(self, path: FilePath) -> None:
        """Write the run as a replay page: one file that works offline."""
        self._replayable_log().save_html(path)

    def replay(self) -> "Replay":
        """The replay page, for a notebook to display."""
        return self._replayable_log().replay()

    def save_svg(self, path: FilePath) -> None:
        """Write a picture of the network with these beliefs, for slides."""
        from ..views.picture.networks import save_picture

        save_picture(path, self.model, self)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each state: variable, state, belief, observed."""
        return beliefs.as_frame(self)

    def __repr__(self) -> str:
        return beliefs.as_text(self)

    def _repr_html_(self) -> str:
        from ..views.notebook import answer_html

        return answer_html(self, self.replay)

    def _replayable_log(self) -> "Log":
        if self.log is None:
            raise OptionError("this result has no log to replay; use propagate, without log=False")
        return self.log

    @cached_property
    def _families(self) -> "FamilyBeliefs":
        from ..methods.family import FamilyBeliefs

        return FamilyBeliefs(self)

    @cached_property
    def _ending(self) -> "Timeline":
        from ..views.explain.without_log import ending_of

        return ending_of(self)
