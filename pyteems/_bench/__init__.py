"""`teems bench`: the speed targets, each measured beside a textbook sort."""
