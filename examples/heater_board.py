"""Identify the two heaters of a TCLab board, and keep both sensors under 50 °C.

pip install tclab
python heater_board.py           # the project's emulator, as fast as it goes
python heater_board.py --board   # a board on USB, in about an hour
"""

import sys

import numpy as np
import tclab

from infoloop_client import Client, Input, Output

SAMPLE_TIME = 10.0
on_board = "--board" in sys.argv


def read():
    return [lab.T1, lab.T2]


def apply(u):
    lab.Q1(u[0])
    lab.Q2(u[1])
    if not on_board:
        lab.update(lab.tlast + SAMPLE_TIME)


with Client() as client, tclab.TCLab() if on_board else tclab.TCLabModel(synced=False) as lab:
    session = client.session(
        [Input("Q1", 0, 100), Input("Q2", 0, 100)],
        [Output("T1", max=50), Output("T2", max=50)],
        name="heater board",
        sample_time=SAMPLE_TIME,
        max_steps=400,
    )
    model = session.run(read, apply, realtime=on_board)

gain = np.linalg.solve(np.eye(2) - model.F.sum(axis=0), model.B.sum(axis=0))
print(f"session {session.id}: steady-state gain in °C per % of heater power")
print(gain.round(3))
