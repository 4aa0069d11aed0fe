"""The untrusted side of one server: the sockets around an enclave. It imports nothing heavy."""
