# From the root of a clone: docker build -f config/docker/Dockerfile -t prevalence-monitor .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /src/
COPY docs/runbook.md /src/docs/
COPY config /src/config
COPY mlquantify /src/mlquantify
COPY monitor /src/monitor
RUN python -m venv /opt/monitor && /opt/monitor/bin/pip install --no-cache-dir "/src[kafka,sql]"

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home monitor && install -d -o monitor /var/lib/prevalence-monitor
COPY --from=build /opt/monitor /opt/monitor
ENV PATH=/opt/monitor/bin:$PATH
USER 10001
EXPOSE 9931
# With `tls` or another port, override this.
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9931, timeout=5); c.request('GET', '/-/healthy'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["prevalence-monitor"]
CMD ["run", "/etc/prevalence-monitor/monitor.yml"]
