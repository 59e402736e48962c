"""Planning: from scenarios to runnable cases. Bad input is rejected here, before a server starts."""
