services:
  nginx:
    image: nginx:1.28-alpine
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      rispilot:
        condition: service_healthy
    # It stops first, and must carry the replicas' last answers.
    stop_signal: SIGQUIT
    stop_grace_period: 4m
    restart: unless-stopped

  rispilot:
    build: .
    # Only nginx is published, and only on loopback. Set a key before you widen that.
    command: ["--allow-no-key"]
    environment:
      REDIS_URL: redis://redis:6379
      RISPILOT_API_KEY: ${RISPILOT_API_KEY:-}
      RISPILOT_ALLOWED_HOSTS: ${RISPILOT_ALLOWED_HOSTS:-localhost}
      RISPILOT_POOL_SIZE: ${RISPILOT_POOL_SIZE:-2}
    deploy:
      replicas: 2
    depends_on:
      redis:
        condition: service_healthy
    stop_grace_period: 4m
    restart: unless-stopped

  redis:
    image: redis:7.4-alpine
    # Each frame is on disk before it is answered. Only designs expire, so only they are evicted.
    command: >-
      redis-server --appendonly yes --appendfsync always --save ""
      --maxmemory ${REDIS_MAXMEMORY:-4gb} --maxmemory-policy volatile-lru
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 5s
    restart: unless-stopped

volumes:
  redis-data:
