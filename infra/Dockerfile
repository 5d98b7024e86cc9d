# The forwarder. From the repository's root: docker build -f infra/Dockerfile .
FROM --platform=$BUILDPLATFORM node:24-slim AS build
# Node 24.17 and 24.18 match no IPv6 address against a certificate. If this fails, build with --pull.
RUN node -e "process.exit(process.versions.node.split('.')[1] >= 19 ? 0 : 1)"
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts scripts
COPY functions functions
COPY lib lib
RUN node scripts/build.ts

FROM node:24-slim
WORKDIR /app
# package.json makes the bundle's files ES modules. Only "tidemark up" needs anything from node_modules.
COPY package.json LICENSE ./
COPY --from=build /source/dist dist
# By number, which is what runAsNonRoot can check.
USER 1000:1000
ENTRYPOINT ["node", "/app/dist/tidemark.js"]
CMD ["forward", "--help"]
