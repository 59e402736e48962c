"""The app's long-lived processes, which are restarted as a process supervisor would."""
