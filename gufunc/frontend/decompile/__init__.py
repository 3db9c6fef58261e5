"""Recovers the text of a function from its bytecode.

    code → flow.read → tidy → blocks → structure → text → compile → flow.same_flow

Only the first and last stages have to be right. The others guess, and a guess is believed only if it compiles to the
flow graph of the original.
"""

from gufunc.frontend.decompile.flow import same_flow
from gufunc.frontend.decompile.text import guesses

__all__ = ["guesses", "same_flow"]
