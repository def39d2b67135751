"""Training held against Kaldi's. To add a network, give it a `Case` in cases.py."""
