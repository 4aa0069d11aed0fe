"""The messenger's servers: epochs on a clock, stored mail, and restarts."""
