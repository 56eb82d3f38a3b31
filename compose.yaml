# One container with its models in a volume: GMM_API_KEY=... docker compose up
services:
  gmm:
    build: .
    image: gmm-service
    environment:
      GMM_API_KEY: ${GMM_API_KEY:?set it, for example to the output of openssl rand -hex 32}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - models:/data
    mem_limit: 4g # half for requests and loaded models, half for training
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  models:
