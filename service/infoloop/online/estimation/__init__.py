"""The posterior, its orders and its accuracy, behind one model interface."""
