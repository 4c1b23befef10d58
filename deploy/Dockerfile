# One image for every service. Its context is the root of the checkout.
FROM python:3.12-slim AS build

RUN python -m venv /opt/foureyes
ENV PATH=/opt/foureyes/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements/runtime.lock requirements/
RUN pip install --require-hashes --no-deps -r requirements/runtime.lock
COPY . .
RUN pip wheel --no-deps --wheel-dir dist . && pip install --no-deps dist/*.whl && pip check


FROM python:3.12-slim

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home foureyes \
    && install -d -o foureyes -g foureyes -m 0700 /data /keys/database /keys/admin /keys/bank \
        /keys/triage /keys/execute /keys/approve /keys/apply /keys/audit /keys/notifier /keys/console \
        /keys/host1-tls /keys/host2-tls /keys/bank-tls /keys/host-database /witness /archives \
    && install -d -o foureyes -g foureyes -m 0755 /keys/ca
COPY --from=build /opt/foureyes /opt/foureyes
ENV PATH=/opt/foureyes/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /app
CMD ["foureyes", "--help"]
