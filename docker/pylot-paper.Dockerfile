# Pylot as the RBST paper changed it. The context is the folder of the paper's replication package that
# holds pylot/, Reasoning-Based_Software_Testing/implementation. That package has no licence, so keep
# the image to yourself.
FROM erdosproject/pylot:v0.3.2
COPY --chown=erdos pylot/ /home/erdos/workspace/pylot/pylot/
USER erdos
HEALTHCHECK NONE
