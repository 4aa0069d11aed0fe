"""Fleets on other machines, over SSH or through Slurm."""
