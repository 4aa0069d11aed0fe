"""What is written down or sent: parameters, manifests, invitations and frames."""
