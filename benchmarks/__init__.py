"""Each benchmark is a module with `figures()`. `make bench` runs them, and writes the table in docs/benchmarks.md."""
