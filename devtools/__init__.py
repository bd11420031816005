"""Code that the demo, the tests and the benchmarks share. Not part of the client."""
