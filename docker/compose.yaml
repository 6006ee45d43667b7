# PostgreSQL, workers and the dashboard; add compose.gpu.yaml for GPUs. See docs/docker.md.

x-hpsearch: &hpsearch
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  user: ${RUN_AS:-1000:1000}
  depends_on:
    postgres:
      condition: service_healthy

x-storage: &storage
  HPSEARCH_STORAGE: postgresql://hpsearch@postgres:5432/hpsearch
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hpsearch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets itself up, the server listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hpsearch]
      interval: 2s
      retries: 60
    restart: unless-stopped

  workers:
    <<: *hpsearch
    command: [run, "${STUDY_FILE:-study.toml}", --devices, "${DEVICES:-auto}"]
    environment:
      <<: *storage
      HPSEARCH_OUTDIR: /output
    volumes:
      - ${STUDY_FOLDER:?name the folder that holds the study file and its data}:/study:ro
      - ${OUTPUT_FOLDER:-./output}:/output
      - work:/work
    shm_size: ${SHM_SIZE:-8gb}  # a DataLoader's workers pass batches through it, and Docker gives 64 MB
    stop_grace_period: 40s  # to checkpoint
    restart: on-failure:3

  dashboard:
    <<: *hpsearch
    command: [dashboard, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *storage
      HPSEARCH_DASHBOARD_PASSWORD: ${DASHBOARD_PASSWORD:?choose a password for the dashboard}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - work:/work
    restart: unless-stopped  # it leaves until the workers have created the study

volumes:
  database:
  work:
