FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY worker worker
RUN pip install --no-cache-dir . && useradd --create-home --uid 10001 dialgraph

USER 10001
WORKDIR /home/dialgraph
# Fetches the embedded models now, so that a new worker is ready in seconds.
RUN dialgraph render /src/worker/examples && mkdir -m 700 .dialgraph

ENV DIALGRAPH_HOST=0.0.0.0
EXPOSE 8765
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz', timeout=5)"]
ENTRYPOINT ["dialgraph"]
CMD ["serve"]
