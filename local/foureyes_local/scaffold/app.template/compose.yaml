# A container for each process. Each has only its own secrets, and no worker can reach Postgres.
name: "__PROJECT__"

x-service: &service
  build: {context: .}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health {interval: 5s, timeout: 5s, retries: 6, start_period: 60s}

# The host's role, which cannot alter records. Only `migrate` acts as the tables' owner.
x-database: &database
  FOUREYES_DATABASE_URL: postgresql://foureyes_host@postgres:5432/foureyes
  PGPASSFILE: /keys/host-database/pgpass

x-client: &client
  FOUREYES_ADDRESS: host:50051
  FOUREYES_TLS_CA: /keys/ca/ca.pem

x-worker: &worker
  <<: *service
  restart: unless-stopped
  stop_grace_period: 40s # A worker drains for up to 30.
  networks: [workers]
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test: [CMD, test, -e, /tmp/ready]

services:
  # A service for each role of the app.
  execute:
    <<: *worker
    command: foureyes worker --app app --role execute --ready-file /tmp/ready
    environment:
      <<: *client
      FOUREYES_TOKEN_FILE: /keys/execute/token
      # A name with no value is passed on from the shell or from .env, if it is set there.
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      FOUREYES_MODEL:
      FOUREYES_MODEL_BASE_URL:
      FOUREYES_MODEL_API_KEY:
      FOUREYES_MODEL_TIMEOUT:
      FOUREYES_MODEL_MAX_TOKENS:
      FOUREYES_MODEL_REASONING_EFFORT:
      FOUREYES_MODEL_PARAMETERS:
    volumes:
      - ca:/keys/ca:ro
      - execute-key:/keys/execute:ro

  apply: # The only one that can change the outside world. It has no model.
    <<: *worker
    command: foureyes worker --app app --role apply --ready-file /tmp/ready
    environment:
      <<: *client
      FOUREYES_TOKEN_FILE: /keys/apply/token
      LEDGER_FILE: /data/ledger.sqlite
    volumes:
      - ca:/keys/ca:ro
      - apply-key:/keys/apply:ro
      - ledger:/data

  # Makes the administrators and a key for each role, and publishes the app's workflows.
  setup:
    <<: *service
    command: python -m foureyes_local.deployment set-up /keys app --tenant acme
    depends_on:
      host: {condition: service_healthy}
    environment:
      <<: [*database, *client]
    networks: [database]
    volumes:
      - ca:/keys/ca:ro
      - host-database-key:/keys/host-database:ro
      - admin-key:/keys/admin
      - audit-key:/keys/audit
      - execute-key:/keys/execute
      - apply-key:/keys/apply

  # The rest is the same for any app.
  audit:
    <<: *worker
    command: foureyes worker --role audit --ready-file /tmp/ready
    environment:
      <<: *client
      FOUREYES_TOKEN_FILE: /keys/audit/token
      FOUREYES_WITNESS_DIR: /witness
    volumes:
      - ca:/keys/ca:ro
      - audit-key:/keys/audit:ro
      - witness:/witness

  host:
    <<: *service
    command: [foureyes, host]
    restart: unless-stopped
    depends_on:
      migrate: {condition: service_completed_successfully}
    environment:
      <<: *database
      FOUREYES_LISTEN: 0.0.0.0:50051
      FOUREYES_TLS_CERT: /keys/host-tls/cert.pem
      FOUREYES_TLS_KEY: /keys/host-tls/key.pem
      FOUREYES_ARCHIVE_PLACE: /archives
      FOUREYES_TLS_CA: /keys/ca/ca.pem # For the health check.
    networks: [database, workers, console, api]
    ports: ["127.0.0.1:50051:50051"]
    volumes:
      - ca:/keys/ca:ro
      - host-tls:/keys/host-tls:ro
      - archives:/archives
      - host-database-key:/keys/host-database:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -m, foureyes_local.deployment, check-host, "127.0.0.1:50051"]

  console:
    <<: *service
    command: [foureyes, console]
    restart: unless-stopped
    depends_on:
      host: {condition: service_healthy}
    environment:
      <<: *client
      FOUREYES_CONSOLE_LISTEN: 0.0.0.0:8080
      FOUREYES_CONSOLE_URL: ${FOUREYES_CONSOLE_URL:-http://127.0.0.1:8080}
      FOUREYES_CONSOLE_SECRET_FILE: /keys/console/secret
      FOUREYES_PLAINTEXT: "true" # Towards browsers only. No worker joins its network.
    networks: [console]
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ca:/keys/ca:ro
      - console-secret:/keys/console:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/healthz')"]

  api:
    <<: *service
    command: [foureyes, api]
    restart: unless-stopped
    depends_on:
      host: {condition: service_healthy}
    environment:
      <<: *client
      FOUREYES_API_LISTEN: 0.0.0.0:8082
      FOUREYES_PLAINTEXT: "true" # Towards its callers only, as for the console.
    networks: [api]
    ports: ["127.0.0.1:8082:8082"]
    volumes:
      - ca:/keys/ca:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8082/healthz')"]

  secrets:
    <<: *service
    command: python -m foureyes_local.deployment make-secrets /keys --tls host
    network_mode: none
    volumes:
      - database-key:/keys/database
      - host-database-key:/keys/host-database
      - console-secret:/keys/console
      - ca:/keys/ca
      - host-tls:/keys/host-tls

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    depends_on:
      secrets: {condition: service_completed_successfully}
    environment:
      POSTGRES_USER: foureyes
      POSTGRES_DB: foureyes
      POSTGRES_PASSWORD_FILE: /keys/database/password
    networks: [database]
    volumes:
      - postgres-data:/var/lib/postgresql/data
      - database-key:/keys/database:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foureyes]

  migrate:
    <<: *service
    command: python -m foureyes_local.deployment set-up-database foureyes_host /keys/host-database/password
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      FOUREYES_DATABASE_URL: postgresql://foureyes@postgres:5432/foureyes
      PGPASSFILE: /keys/database/pgpass
    networks: [database]
    volumes:
      - database-key:/keys/database:ro
      - host-database-key:/keys/host-database:ro

networks:
  database: {internal: true}
  workers:
  console:
  api:

volumes:
  execute-key:
  apply-key:
  ledger:
  audit-key:
  admin-key:
  witness:
  ca:
  host-tls:
  console-secret:
  database-key:
  host-database-key:
  postgres-data:
  archives:
