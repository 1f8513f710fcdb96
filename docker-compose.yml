# docker compose up                      the service and two simulated plants, at http://localhost:8000
# docker compose --profile cluster up    also two servers on PostgreSQL and Dask, at ports 8001 and 8002
# docker compose exec service cat /token/token    the token that the dashboard asks for

x-infoloop: &infoloop
  build: {context: ., dockerfile: service/Dockerfile}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *infoloop
  restart: unless-stopped
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
    interval: 5s
    start_period: 3m

x-simulator: &simulator
  <<: *infoloop
  volumes: ["token:/token:ro"]
  depends_on:
    service: {condition: service_healthy}

x-cluster-server: &cluster-server
  <<: *server
  profiles: [cluster]
  command: >-
    infoloop serve --host 0.0.0.0 --port 8000 --db postgresql://infoloop@postgres:5432/infoloop
    --dask tcp://scheduler:8786 --token-file /token/token --allowed-host server-a --allowed-host server-b
  volumes: ["token:/token"]
  networks: [default, backend]
  depends_on:
    postgres: {condition: service_healthy}
    worker: {condition: service_started}

services:
  service:
    <<: *server
    command: >-
      infoloop serve --host 0.0.0.0 --port 8000 --db /data/infoloop.db
      --token-file /token/token --allowed-host service
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data", "token:/token"]

  motor:
    <<: *simulator
    command: >-
      infoloop-sim run motor --real-time --steps 3000
      --url http://service:8000 --token-file /token/token --dashboard http://localhost:8000

  arx-ipa:
    <<: *simulator
    command: >-
      infoloop-sim run arx-ipa --steps 10000
      --url http://service:8000 --token-file /token/token --dashboard http://localhost:8000

  # PostgreSQL and Dask ask for no password: they publish no port, and only the servers share their network.
  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: infoloop, POSTGRES_HOST_AUTH_METHOD: trust}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, infoloop]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [backend]

  scheduler:
    <<: *infoloop
    profiles: [cluster]
    restart: unless-stopped
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard
    networks: [backend]

  worker:
    <<: *infoloop
    profiles: [cluster]
    restart: unless-stopped
    command: dask worker tcp://scheduler:8786 --nthreads 1 --no-dashboard
    networks: [backend]
    depends_on: [scheduler]

  server-a:
    <<: *cluster-server
    ports: ["127.0.0.1:8001:8000"]

  server-b:
    <<: *cluster-server
    ports: ["127.0.0.1:8002:8000"]

  cluster-arx-ipa:
    <<: *simulator
    profiles: [cluster]
    command: >-
      infoloop-sim run arx-ipa --steps 10000 --url http://server-a:8000 --url http://server-b:8000
      --token-file /token/token --dashboard http://localhost:8001
    depends_on:
      server-a: {condition: service_healthy}
      server-b: {condition: service_healthy}

networks:
  backend: {internal: true}

volumes:
  data:
  postgres:
  token:
