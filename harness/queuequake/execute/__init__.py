"""Running planned trials concurrently, each in a process of its own."""
