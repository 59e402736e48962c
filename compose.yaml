# The whole harness in one unprivileged container:  docker compose run --rm queuequake run
services:
  queuequake:
    build: .
    init: true
    volumes:
      - .:/work
      - cache:/var/cache/queuequake

volumes:
  cache:
