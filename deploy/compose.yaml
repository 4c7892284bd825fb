# Two gateways and their database behind nginx. docs/deployment.md says what to put in .env and tls/.
name: openclaw

x-gateway: &gateway
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    OPENCLAW_CONFIG_PATH: /etc/openclaw.json
    OPENCLAW_GATEWAY_TOKEN: ${OPENCLAW_GATEWAY_TOKEN:?}
    PGPASSWORD: ${PGPASSWORD:?}
    SITE: ${SITE:?}
  depends_on: [database]
  restart: unless-stopped
  stop_grace_period: 20s

services:
  # The state holds a gateway's workspaces and memory notes, and its bridges' progress.
  gateway-1:
    <<: *gateway
    volumes: [./openclaw.json:/etc/openclaw.json:ro, state-1:/state]
  gateway-2:
    <<: *gateway
    volumes: [./openclaw.json:/etc/openclaw.json:ro, state-2:/state]
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: openclaw
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    volumes: [sessions:/var/lib/postgresql/data]
    restart: unless-stopped
  proxy:
    image: nginx:stable
    ports: ["443:443"]
    volumes: [./nginx.conf:/etc/nginx/conf.d/default.conf:ro, ./tls:/etc/nginx/tls:ro]
    depends_on: [gateway-1, gateway-2]
    restart: unless-stopped

volumes:
  sessions:
  state-1:
  state-2:
