"""The queries under `sql:`, which run in a process of their own."""

import json

import psycopg

_STATEMENT_TIMEOUT_MS = 30_000


def print_rows(query: str, max_row_count: int | None) -> None:
    """Print each row as a JSON array of text. The PG* variables name the trial's database."""
    try:
        with psycopg.connect() as connection:
            # In the transaction, since a pooler rejects start-up options and shares its sessions.
            connection.read_only = True
            connection.execute(f"SET LOCAL statement_timeout = {_STATEMENT_TIMEOUT_MS}")
            results = [cursor.pgresult for cursor in connection.execute(query.encode()).results()]
            if not any(result and result.nfields for result in results):
                raise SystemExit("the statement returns no columns; write a SELECT")
            for result in filter(None, results):
                for row in range(min(result.ntuples, max_row_count or result.ntuples)):
                    values = (result.get_value(row, column) for column in range(result.nfields))
                    print(json.dumps([(value or b"").decode(errors="replace") for value in values]))
    except psycopg.Error as error:
        raise SystemExit(str(error)) from None
