"""The array libraries. Each is imported only when one of its arrays appears."""
