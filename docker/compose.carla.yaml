# docker compose -f docker/compose.carla.yaml run --rm hairpin doctor --backend carla://carla:2000
name: hairpin-carla

services:
  # A new volume belongs to root, and the server runs as another user.
  open-recordings:
    image: carlasim/carla:0.9.16
    user: root
    entrypoint: [chmod, "1777", /hairpin-recordings]
    network_mode: none
    volumes:
      - recordings:/hairpin-recordings

  carla:
    image: carlasim/carla:0.9.16
    command: [bash, CarlaUE4.sh, -RenderOffScreen, -nosound, -carla-rpc-port=2000]
    init: true
    restart: unless-stopped  # Hairpin waits for a crashed server to come back
    environment:
      NVIDIA_DRIVER_CAPABILITIES: all
    ports:  # CARLA has no authentication
      - 127.0.0.1:2000-2002:2000-2002
    volumes:
      - recordings:/hairpin-recordings  # so that they outlive the container
    depends_on:
      open-recordings:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/2000"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 180s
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
    command: [doctor, --backend, "carla://carla:2000"]
    depends_on:
      carla:
        condition: service_healthy

volumes:
  recordings:
