"""`teems audit`: checks that this build leaks nothing. docs/audit.md explains each."""
