"""The integrations of array libraries, above the ufunc. Each is imported only when one of its arrays appears."""
