"""From a `Program` to machine code. Nothing else imports Numba, and this package does so only to compile."""
