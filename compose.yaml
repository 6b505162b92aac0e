# POSTGRES_PASSWORD=… docker compose up --build
x-pinkfish: &pinkfish
  build: .
  restart: unless-stopped
  # Longer than the 25 seconds that a call in progress gets to finish.
  stop_grace_period: 40s
  env_file: [{path: .env, required: false}]
  environment:
    PINKFISH_URL: ${PINKFISH_URL:-http://127.0.0.1:8000}
    PINKFISH_OUTBOUND_ALLOW: ${PINKFISH_OUTBOUND_ALLOW:-}
    PINKFISH_FETCH_ALLOW: ${PINKFISH_FETCH_ALLOW:-}
    EMAIL_URL: ${EMAIL_URL:-}
    DATABASE_URL: postgres://pinkfish@postgres/pinkfish
    # Apart from the URL, where some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a database password}
    REDIS_URL: redis://redis/0
  volumes: [data:/data]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *pinkfish
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 60s
  worker:
    <<: *pinkfish
    command: [worker]
    deploy: {replicas: 2}
  beat:
    <<: *pinkfish
    command: [beat]
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: pinkfish
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a database password}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --username=pinkfish]
      interval: 2s
      retries: 30
  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing in Redis needs to last.
    command: [redis-server, --save, ""]

volumes:
  data:
  postgres:
