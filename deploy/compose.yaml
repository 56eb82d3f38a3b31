# Two scorers and a worker that share PostgreSQL and an S3 store. See docs/deployment.md.

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: gmm
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it, for example to the output of openssl rand -hex 32}

x-replica: &replica
  build: ..
  environment:
    <<: *store-keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    GMM_API_KEY: ${GMM_API_KEY:?set it, for example to the output of openssl rand -hex 32}
    GMM_DATABASE_URL: postgresql://gmm:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/gmm
    GMM_MODELS_DIR: s3://models/production
    GMM_TRAINERS: "0" # for the scorers: `gmm worker` always trains
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_started }
  mem_limit: 4g # from which each takes its memory budget
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  scorer-1:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]

  scorer-2:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]

  worker:
    <<: *replica
    command: [worker]
    mem_limit: 8g
    healthcheck: { disable: true } # it serves nothing, and a silent worker loses its job's lease

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: gmm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to letters and digits}
    volumes: ["catalogue:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gmm]
      interval: 3s
      start_period: 60s
    restart: unless-stopped

  s3:
    image: alpine/socat:1.8.0.0
    command: TCP-LISTEN:8333,fork,reuseaddr,nodelay UNIX-CONNECT:/socket/s3
    volumes: ["socket:/socket"]
    depends_on:
      seaweedfs: { condition: service_healthy }
    restart: unless-stopped

  # Only its S3 API asks for a key, and its gRPC port listens wherever that does. So it has no
  # network, and `s3` forwards to that API's socket.
  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    network_mode: none
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.localSocket=/tmp/s3
      -s3.port.iceberg=0 -volume.max=0 -master.volumeSizeLimitMB=256
    environment: *store-keys
    volumes: ["files:/data", "socket:/tmp"]
    healthcheck: # healthy once the bucket is there, which the check sees to
      test: >-
        exists() { echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw models; };
        exists || { echo s3.bucket.create -name models | weed shell -master=127.0.0.1:9333; exists; }
      interval: 10s
      start_period: 60s
    restart: unless-stopped

volumes:
  catalogue:
  files:
  socket:
