# From the top of the repository: docker build -f configs/Dockerfile -t omega-monitor .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY monitor monitor
RUN python -m venv /opt/omega-monitor \
    && /opt/omega-monitor/bin/pip install --no-cache-dir --constraint constraints.txt ".[kafka]"

FROM python:3.13-slim
COPY --from=build /opt/omega-monitor /opt/omega-monitor
RUN useradd --uid 10001 omega && install -d -o omega /var/lib/omega-monitor /var/cache/omega-monitor
# The inner loops are compiled on first use, and need somewhere to be kept.
ENV PATH=/opt/omega-monitor/bin:$PATH NUMBA_CACHE_DIR=/var/cache/omega-monitor
USER 10001
VOLUME ["/var/lib/omega-monitor", "/var/cache/omega-monitor"]
EXPOSE 19731
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:19731/-/healthy', timeout=5)"]
ENTRYPOINT ["omega-monitor"]
CMD ["run", "/etc/omega-monitor/monitor.yaml"]
