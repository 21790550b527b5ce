# docker compose -f docker/compose.carla.yaml run --rm hairpin doctor --backend carla://carla:2000
name: hairpin-carla

services:
  carla:
    image: carlasim/carla:0.9.16
    command: [bash, CarlaUE4.sh, -RenderOffScreen, -nosound, -carla-rpc-port=2000]
    init: true
    restart: unless-stopped  # Hairpin waits for a crashed server to come back
    environment:
      NVIDIA_DRIVER_CAPABILITIES: all
    ports:  # CARLA has no authentication
      - 127.0.0.1:2000-2002:2000-2002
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
