"""The pure state machine that decides a call. No I/O, clock, task or randomness."""
