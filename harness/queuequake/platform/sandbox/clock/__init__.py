"""A virtual clock: whenever every thread of a trial sleeps, time jumps to the earliest deadline.

Virtual time is real time plus an offset that grows at each jump. `vdso` makes processes read it, `monitor`
finds out who sleeps until when, and `scheduler` jumps and ends the waits that the kernel would end too late.
"""
