# A balancer, workers, a broker and a database. docs/operations.md says how to fill in .env.
x-dialgraph: &dialgraph
  build: .
  init: true
  cap_drop: [ALL]
  ulimits: {nofile: 65536}

x-graphs: &graphs ${GRAPHS:-./worker/examples}:/graphs:ro

services:
  balancer:
    image: haproxy:2.6-alpine
    restart: unless-stopped
    ports: ["${PUBLISH:-127.0.0.1:8765}:8765"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ulimits: {nofile: 131072}
    environment:
      BIND: ":8765"
      DNS: 127.0.0.11:53
      WORKERS: worker:8765
    stop_grace_period: 12m

  worker:
    <<: *dialgraph
    restart: unless-stopped
    command: [serve, /graphs]
    deploy: {replicas: 2}
    stop_grace_period: 12m  # Longer than --drain-seconds.
    depends_on:
      mosquitto: {condition: service_started}
      postgres: {condition: service_healthy}
    volumes:
      - *graphs
      - worker-data:/home/dialgraph/.dialgraph
      - audio-cache:/home/dialgraph/audio_cache
    environment:
      DIALGRAPH_API_TOKEN: ${DIALGRAPH_API_TOKEN:?Set it in .env}
      DIALGRAPH_STREAM_TOKEN: ${DIALGRAPH_STREAM_TOKEN:?Set it in .env}
      DIALGRAPH_WEBHOOK_TOKEN: ${DIALGRAPH_WEBHOOK_TOKEN:?Set it in .env}
      DIALGRAPH_STORE: postgresql://dialgraph:${POSTGRES_PASSWORD:?Set it in .env}@postgres:5432/dialgraph
      DIALGRAPH_MQTT: mqtt://dialgraph:${MQTT_PASSWORD:?Set it in .env}@mosquitto:1883
      # These are passed on if they are set. Add any that your carrier or your graphs' tools need.
      DIALGRAPH_PUBLIC_URL:
      TWILIO_ACCOUNT_SID:
      TWILIO_AUTH_TOKEN:
      OPENAI_API_KEY:
      DEEPGRAM_API_KEY:
      ELEVENLABS_API_KEY:

  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    user: mosquitto
    working_dir: /mosquitto/data
    entrypoint:
      - sh
      - -ec
      - |
        rm -f users
        mosquitto_passwd -c -b users dialgraph "$$MQTT_PASSWORD"
        exec mosquitto -c "$$CONFIG"
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?Set it in .env}
      CONFIG: /mosquitto/config/mosquitto.conf
    volumes:
      - ./deploy/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto-data:/mosquitto/data

  postgres:
    image: postgres:15-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: dialgraph
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres-data:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, dialgraph], interval: 2s, retries: 30}

  load:
    <<: *dialgraph
    profiles: [load]
    command:
      - load
      - ws://balancer:8765/stream/twilio/${AGENT:-bank_menu}
      - --graph=/graphs/${AGENT:-bank_menu}.json
      - --calls=${CALLS:-200}
      - --seconds=60
    depends_on:
      balancer: {condition: service_started}
      worker: {condition: service_healthy}
    healthcheck: {disable: true}
    volumes: [*graphs]
    environment:
      # Without the API token, it does not take whichever worker answers /metrics for the whole fleet.
      DIALGRAPH_STREAM_TOKEN: ${DIALGRAPH_STREAM_TOKEN:?Set it in .env}

volumes:
  worker-data:
  audio-cache:
  mosquitto-data:
  postgres-data:
