"""The sandbox around a trial: a supervisor process that traces system calls with ptrace and seccomp.

It uses SECCOMP_RET_TRACE and not user notification, because a signal interrupts the wait for a notification's
response, which would give a call such as `connect` an EINTR that it never gets in production.
"""
