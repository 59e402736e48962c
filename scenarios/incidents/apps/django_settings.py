import os

SECRET_KEY = "unused"
INSTALLED_APPS = ["django_rq", "django_tasks_rq"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
TASKS = {"default": {"BACKEND": "django_tasks_rq.RQBackend", "QUEUES": ["default"]}}
RQ_QUEUES = {"default": {"URL": os.environ["REDIS_URL"]}}
# This asks django-rq to hold a job back until its transaction commits.
RQ = {"COMMIT_MODE": "on_db_commit"}
