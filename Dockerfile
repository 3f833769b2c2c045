# BASE is any image with Python 3.14 and its venv module.
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
# cpu, or gpu to add NVIDIA's libraries.
ARG DEVICE=cpu
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY training training
RUN case "$DEVICE" in \
        cpu) package=. ;; \
        gpu) package=".[gpu]" ;; \
        *) echo "DEVICE must be cpu or gpu, not $DEVICE" >&2; exit 1 ;; \
    esac \
    && python3 -m venv /opt/demur \
    && /opt/demur/bin/pip install --no-cache-dir --constraint constraints.txt "$package"

FROM ${BASE}
COPY --from=build /opt/demur /opt/demur
COPY models /models
ENV PATH=/opt/demur/bin:/usr/local/bin:/usr/bin:/bin \
    DEMUR_MODELS=/models \
    DEMUR_HOST=0.0.0.0 \
    DEMUR_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['DEMUR_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["demur"]
CMD ["serve"]
