# Builds that share a tag collide, so each service has its own. The images share their layers.
x-agrupa: &agrupa
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than the deadline of a request, so that running work can finish.
  stop_grace_period: 310s
  volumes: ["cache:/var/cache/agrupa"]
  environment: [AGRUPA_API_KEYS]

services:
  agrupa:
    <<: *agrupa
    image: agrupa
    ports: ["127.0.0.1:8000:8000"]

  # docker compose --profile replicas up proxy
  replica-1: &replica
    <<: *agrupa
    profiles: [replicas]
    # Without limits, each replica would count on the whole machine.
    cpus: ${REPLICA_CPUS:-1}
    mem_limit: ${REPLICA_MEMORY:-2g}
  replica-2: *replica
  proxy:
    image: nginx:1.27-alpine
    profiles: [replicas]
    depends_on: [replica-1, replica-2]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    # nginx connects anew for each request, and would run out of ports if each then rested for a minute.
    sysctls: { net.ipv4.tcp_tw_reuse: 1 }
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]

  # docker compose --profile dask up agrupa-dask
  agrupa-dask:
    <<: *agrupa
    profiles: [dask]
    depends_on: [scheduler, worker]
    networks: [default, dask]
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["cache:/var/cache/agrupa", "${DATA:-./data}:/data:ro", "${OUTPUT:-./output}:/output"]
    environment:
      - AGRUPA_API_KEYS
      - AGRUPA_DATA_ROOT=/data
      - AGRUPA_OUTPUT_ROOT=/output
      - AGRUPA_DASK_ADDRESS=tcp://scheduler:8786
  scheduler: &dask
    <<: *agrupa
    profiles: [dask]
    networks: [dask]
    tmpfs: [/tmp]
    healthcheck: { disable: true }
    environment: [OPENBLAS_NUM_THREADS=1]
    command: dask scheduler --no-dashboard --dashboard-address 127.0.0.1:8787
  worker:
    <<: *dask
    scale: 2
    volumes: ["cache:/var/cache/agrupa", "${DATA:-./data}:/data:ro"]
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit ${WORKER_MEMORY:-2GiB}
      --no-dashboard --dashboard-address 127.0.0.1:0 --preload agrupa.operations.loading

networks:
  # Dask runs whatever it is sent, so nothing outside may reach it.
  dask: { internal: true }

volumes:
  cache:
