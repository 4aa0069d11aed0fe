"""`teems plan`: a model of the fleet that some clients need. docs/planning.md explains it."""
