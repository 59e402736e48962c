"""The operating system: processes, logs, the cache, disks, runtimes and environments."""
