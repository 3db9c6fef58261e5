"""The rules of a call: layouts, keywords, overloads, broadcasting, and the way from arrays to a plan."""
