"""The memory and the streams of arrays, whichever library owns them. Nothing here knows of ufuncs."""
