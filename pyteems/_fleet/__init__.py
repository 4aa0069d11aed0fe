"""Starts fleets on one or several hosts, and runs experiments on them."""
