"""Variables that are unset in a trial, for the app and for the harness's own clients."""

UNSET_VARIABLES = frozenset(
    (
        # These take precedence over CELERY_BROKER_URL, and so over `app.env` and the app's code.
        "CELERY_BROKER_READ_URL",
        "CELERY_BROKER_WRITE_URL",
        # These select another server. They cannot be overridden, because lib/pq rejects any value.
        "PGHOSTADDR",
        "PGSERVICE",
        "PGSERVICEFILE",
        "PGSYSCONFDIR",
        # These require TLS, Kerberos or a standby, which the trial's server lacks, or lib/pq rejects them.
        "PGCHANNELBINDING",
        "PGGSSDELEGATION",
        "PGGSSENCMODE",
        "PGGSSLIB",
        "PGKRBSRVNAME",
        "PGLOCALEDIR",
        "PGREALM",
        "PGREQUIREAUTH",
        "PGREQUIREPEER",
        "PGREQUIRESSL",
        "PGSSLCERT",
        "PGSSLCERTMODE",
        "PGSSLCOMPRESSION",
        "PGSSLCRL",
        "PGSSLCRLDIR",
        "PGSSLKEY",
        "PGSSLNEGOTIATION",
        "PGSSLROOTCERT",
        "PGTARGETSESSIONATTRS",
    )
)
