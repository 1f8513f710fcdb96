"""Linear dynamics joined to a few named nonlinear elements, which are found by held-out simulation."""
