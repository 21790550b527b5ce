# Hairpin with the CARLA client, and the docker client that the pylot backend calls.
#   docker build --file docker/Dockerfile --tag hairpin .
# The carla wheel exists only for x86-64 and up to Python 3.12; constraints.txt is made for 3.11.
FROM python:3.11-slim-bookworm

COPY --from=docker:28-cli /usr/local/bin/docker /usr/local/bin/docker
COPY . /opt/hairpin
RUN pip install --no-cache-dir --constraint /opt/hairpin/constraints.txt '/opt/hairpin[carla,highway]'

# Any user may run it, so caches go where any user may write.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /work
HEALTHCHECK NONE
ENTRYPOINT ["hairpin"]
CMD ["--help"]
