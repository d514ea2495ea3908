FROM python:3.14-slim

WORKDIR /src
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY app app
COPY core core
COPY rispilot rispilot
RUN pip install --no-cache-dir --no-deps .

RUN useradd --system --uid 10001 --home-dir /data rispilot && install -d -o rispilot /data
USER 10001
WORKDIR /data
# Compiled code suits one processor, so it is cached in the volume at the first start.
ENV RISPILOT_DATA_DIR=/data NUMBA_CACHE_DIR=/data/compiled
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
# Refuses to start without RISPILOT_API_KEY, unless --allow-no-key is added.
ENTRYPOINT ["rispilot", "serve", "--host", "0.0.0.0"]
