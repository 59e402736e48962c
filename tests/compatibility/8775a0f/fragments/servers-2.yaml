redis: {appendonly: yes, save: ["900 1", "60 10000"]}   # a list repeats a directive
postgres: {synchronous_commit: off}
