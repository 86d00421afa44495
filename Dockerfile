# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/agrupa
COPY requirements/runtime.lock /source/
RUN /opt/agrupa/bin/pip install --no-cache-dir -r /source/runtime.lock
COPY pyproject.toml README.md /source/
COPY service /source/service
# Compiled kernels are tied to their sources' file times, and image layers keep only whole seconds.
RUN /opt/agrupa/bin/pip install --no-cache-dir --no-deps /source \
    && find /opt/agrupa/lib -path '*/site-packages/agrupa/*.py' -exec touch -d 2020-01-01 {} + \
    && /opt/agrupa/bin/python -m compileall -q /opt/agrupa/lib/python3*/site-packages/agrupa \
    && AGRUPA_CACHE_DIR=/opt/agrupa/kernels /opt/agrupa/bin/agrupa compile \
    && chmod -R a+rX /opt/agrupa/kernels

FROM ${BASE_IMAGE}
COPY --from=build /opt/agrupa /opt/agrupa
RUN install -d -m 1777 /var/cache/agrupa
# The cache starts as a copy of the seed. On another CPU model the kernels are compiled into it instead.
ENV PATH=/opt/agrupa/bin:$PATH \
    AGRUPA_HOST=0.0.0.0 \
    AGRUPA_CACHE_DIR=/var/cache/agrupa \
    AGRUPA_CACHE_SEED=/opt/agrupa/kernels
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import http.client as h; from agrupa.settings import Settings; c = h.HTTPConnection('127.0.0.1', Settings().port); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]
CMD ["agrupa", "serve"]
