# Build the base first, as README.md says. It is in no registry, and `localhost/` keeps Docker from asking one.
FROM localhost/foureyes:__RELEASE__

# A new volume takes the owner of the folder that it is mounted on, so each needs its folder here.
USER root
RUN install -d -o foureyes -g foureyes -m 0700 /keys/execute /keys/apply /data /archives \
    /keys/audit /witness /keys/admin /keys/console /keys/ca /keys/host-tls /keys/database /keys/host-database
USER 10001:10001

COPY --chown=10001:10001 . .
