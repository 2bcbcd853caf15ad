"""Choosing the simulator that a run's settings call for."""

from ..answer import Answer
from ..graphs.graph import Graph
from ..model.evidence import Findings
from ..options import Settings
from .blocking import run_blocking
from .free_run import FreeRun
from .simulator import Simulator
from .tasks import Tasks
from .turn_run import TurnRun


def simulator_for(method: str, graph: Graph, settings: Settings, findings: Findings) -> Simulator:
    """The nodes of a graph, ready to run."""
    by_turns = graph.is_iterative(method) and settings.schedule != "asynchronous"
    return (TurnRun if by_turns else FreeRun)(method, graph, settings, findings)


def run_tasks(method: str, graph: Graph, settings: Settings, findings: Findings) -> Answer:
    """Run a graph's tasks to quiescence."""
    simulator = simulator_for(method, graph, settings, findings)
    run_blocking(simulator, Tasks.settle)
    return simulator.answer()
