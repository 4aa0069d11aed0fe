"""The SGX backends. A build with the SDK puts its runtimes and signed enclaves in `built`."""
