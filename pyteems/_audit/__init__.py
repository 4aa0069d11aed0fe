"""`teems audit`: checks that this build leaks nothing. docs/threat-model.md explains each."""
