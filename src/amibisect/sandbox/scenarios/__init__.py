"""The scenarios of `amibisect demo`. Their faults are invented, and must say so."""
