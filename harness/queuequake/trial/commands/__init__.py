"""Starting the commands of the system under test: their environment, their sandbox and their output."""
