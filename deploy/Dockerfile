# From the checkout: docker build -f deploy/Dockerfile -t openclaw .
FROM python:3.11-bookworm AS build
COPY pyproject.toml setup.py README.md /source/
COPY src /source/src
RUN python -m venv /opt/openclaw && /opt/openclaw/bin/pip install --no-cache-dir '/source[postgres]'

FROM python:3.11-slim-bookworm
COPY --from=build /opt/openclaw /opt/openclaw
RUN useradd --system openclaw && install -d -o openclaw -m 700 /state
USER openclaw
ENV PATH=/opt/openclaw/bin:$PATH OPENCLAW_STATE_DIR=/state
EXPOSE 18789
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:18789/readyz')"]
CMD ["openclaw", "gateway", "--bind", "lan"]
