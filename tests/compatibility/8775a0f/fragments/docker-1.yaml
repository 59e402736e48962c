images: {redis: "redis:7.4-alpine", postgres: "pgvector/pgvector:pg17"}
