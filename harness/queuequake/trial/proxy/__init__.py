"""The tap: each actor reaches each store through a link of its own, which sees and can cut its traffic."""
