# From the root of the repository: docker build -f deploy/container/Dockerfile -t askbus:0.1.0 .

FROM debian:12-slim AS build
WORKDIR /src
COPY deploy/install-deps.sh deploy/packages.txt deploy/
RUN deploy/install-deps.sh build
COPY . .
RUN cmake --preset release -DASKBUS_BUILD_EXAMPLES=OFF -DASKBUS_BUILD_CLUSTER=OFF \
 && cmake --build --preset release \
 && cmake --install build/release --prefix /opt/askbus --strip

FROM debian:12-slim
# What the programs link, and curl for the health check.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      curl libmicrohttpd12 libprometheus-cpp-core1.0 libsodium23 libspdlog1.10 libtomlplusplus3 libzmq5 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/askbus/bin/ /usr/local/bin/

# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 7450 7451
HEALTHCHECK --interval=10s --timeout=3s \
  CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:7451/healthz"]

# The image holds no key and no permit. Without them the broker does not start.
ENTRYPOINT ["askbus-broker"]
CMD ["--listen", "0.0.0.0:7450", "--http", "0.0.0.0:7451", "--log-format", "json", \
     "--config", "/etc/askbus/broker.toml", "--key", "/run/askbus/broker.key"]
