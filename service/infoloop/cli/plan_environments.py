"""`infoloop plan-environments`."""

import click

from infoloop.cli.analysis import grid, labelled, numbers

_LIST = numbers(float)


@click.command("plan-environments")
@click.option("--low", required=True, type=_LIST, metavar="LIST", help="Each input's least variance, with commas.")
@click.option("--high", required=True, type=_LIST, metavar="LIST", help="Each input's greatest variance.")
@click.option("--in-hand", multiple=True, type=_LIST, metavar="LIST", help="The variances of a recorded environment.")
def plan_environments(low: list[float], high: list[float], in_hand: tuple[list[float], ...]) -> None:
    """Choose the variances at which to drive hidden inputs, for lti-ica.

    It prints a whole plan or, with --in-hand once for each environment so far, the best one to add.
    """
    from infoloop.systems.environments import plan

    planned = plan(low, high, in_hand)
    variability = planned.variability
    facts = {
        "Rank": f"{variability.rank} of {len(low)}",
        "Condition": variability.condition_number and f"{variability.condition_number:.3g}",
        "Stable rank": f"{variability.stable_rank:.3g}",
    }
    header = ["Environment", *(f"variance {number}" for number in range(1, len(low) + 1))]
    rows = [[label, *map("{:g}".format, row)] for label, row in enumerate(planned.variances, len(in_hand))]
    click.echo("\n".join([*labelled(facts), *grid([header, *rows])]))
