"""The Celery starter on Celery's defaults, but for the settings that a scenario gives as JSON in CONF."""

import json
import os

from celery_starter import app

app.conf.update(json.loads(os.environ.get("CONF", "{}")))
