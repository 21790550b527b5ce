# docker compose -f docker/compose.pylot.yaml run --rm hairpin doctor --backend pylot
#
# Hairpin starts a new Pylot container for each test, through the engine's socket. Whoever holds that
# socket has root's powers on this machine. No port is published.
name: hairpin-pylot

services:
  # Pulls the image, and shows that it gets a GPU before Hairpin starts. It runs no test itself.
  pylot:
    image: ${PYLOT_IMAGE:-erdosproject/pylot:v0.3.2}
    entrypoint: [sleep, infinity]
    init: true
    network_mode: none
    environment:
      NVIDIA_DRIVER_CAPABILITIES: all
    healthcheck:
      test: [CMD, nvidia-smi, -L]
      interval: 10s
      timeout: 10s
      retries: 3
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  hairpin:
    extends:
      file: compose.hairpin.yaml
      service: hairpin
    command: [doctor, --backend, pylot]
    group_add:
      - ${DOCKER_GID:-999}  # stat -c %g /var/run/docker.sock
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
    depends_on:
      pylot:
        condition: service_healthy
