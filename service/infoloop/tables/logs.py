"""The columns of a session's exported log. They carry enough for the file to stand in for the session."""

from collections.abc import Sequence

from infoloop.tables.names import escape

STEP = "loop_step"
GAP = "loop_gap"
ENVIRONMENT = "loop_environment"
SAMPLE_TIME = "loop_sample_time"
PLANT_TIME = "loop_plant_time"
SERVER_TIME = "loop_server_time"


def log_header(outputs: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """The outputs stand between the step and the gap flag, the inputs between that and the environment."""
    return [STEP, *map(escape, outputs), GAP, *map(escape, inputs), ENVIRONMENT, SAMPLE_TIME, PLANT_TIME, SERVER_TIME]


def roles(names: Sequence[str]) -> tuple[list[int], list[int]]:
    """The positions of the outputs and of the inputs in a log's header."""
    gap = names.index(GAP)
    channels = [k for k, name in enumerate(names) if name not in log_header([], [])]
    return [k for k in channels if k < gap], [k for k in channels if k > gap]
