"""The typed loop IR that every stage reads or writes. It imports nothing else of gufunc."""
