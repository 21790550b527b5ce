# What the other two files share. HAIRPIN_WORK, by default the checkout, is Hairpin's current folder.
services:
  hairpin:
    image: hairpin
    build:
      context: ..
      dockerfile: docker/Dockerfile
    platform: linux/amd64
    init: true
    user: ${HAIRPIN_USER:-1000:1000}
    stop_grace_period: 90s  # to collect a test's logs and tidy up
    volumes:
      - ${HAIRPIN_WORK:-..}:/work
