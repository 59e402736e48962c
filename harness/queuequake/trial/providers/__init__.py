"""Stand-ins for the HTTP and mail services that an app calls, at the addresses that it already uses."""
