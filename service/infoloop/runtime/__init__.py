"""Live sessions and jobs: the only code that joins the mathematics to the database."""
