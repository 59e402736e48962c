"""The PostgreSQL roles and their passwords."""

import os
lazy import base64
lazy import hashlib
lazy import hmac

DATABASE = "postgres"
ADMIN_ROLE = "postgres"  # the harness and the replica; its password comes with the data directory
APP_ROLE = "queuequake"
INSPECTOR_ROLE = "queuequake_inspector"
# Random for each run. Any local user can reach a loopback port, and a superuser can run programs.
PASSWORD = os.urandom(12).hex()


def build_url(host: str, port: int, user: str) -> str:
    return f"postgresql://{user}:{PASSWORD}@{host}:{port}/{DATABASE}"


def build_create_roles_sql() -> str:
    """The app logs in as an ordinary user, which keeps it out of the reserved connections, as in production.

    It then acts as a superuser, so that any migration runs.
    """
    verifier = build_scram_verifier(PASSWORD)
    return f"""
        SET LOCAL synchronous_commit = local;
        CREATE ROLE queuequake_owner SUPERUSER;
        CREATE ROLE {APP_ROLE} LOGIN PASSWORD '{verifier}' IN ROLE queuequake_owner;
        CREATE ROLE {INSPECTOR_ROLE} LOGIN SUPERUSER PASSWORD '{verifier}';
        ALTER ROLE {APP_ROLE} SET role = queuequake_owner;
        ALTER ROLE {INSPECTOR_ROLE} SET role = queuequake_owner;
    """


def build_scram_verifier(password: str) -> str:
    """A SCRAM secret of one iteration. The usual 4096 slow each login, to protect weak passwords."""
    salt = os.urandom(16)
    salted_password = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted_password, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted_password, b"Server Key", "sha256")
    return "SCRAM-SHA-256$1:{}${}:{}".format(
        *(base64.b64encode(part).decode() for part in (salt, stored_key, server_key))
    )
