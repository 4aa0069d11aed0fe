"""Lists of who wrote to whom and when: replayed through enclaves, or attacked by presence."""
