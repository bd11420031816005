# The server's image. docs/guide/cluster.md says how to build and run it.

# Any Debian 12 or later with micromamba on PATH.
ARG BUILDER=mambaorg/micromamba:2-debian12-slim

FROM ${BUILDER} AS builder
USER root
ARG TOOLS=/opt/ladle-tools
WORKDIR /src
COPY environment.yml .
RUN micromamba env create --quiet --yes --prefix "$TOOLS" --file environment.yml
# The compiler's ar and strip, which the base image lacks.
RUN ln -s "$TOOLS"/*-conda-linux-gnu/bin/* /usr/local/bin
ENV PATH=$TOOLS/bin:$PATH CXX=$TOOLS/bin/g++ CCACHE_DIR=/ccache CCACHE_BASEDIR=/src

COPY . .
# Compilers at a time; by default one a core. Each needs up to 1 GB.
ARG JOBS
RUN --mount=type=cache,target=/ccache \
    cmake -S . -B build -G Ninja -DLADLE_BUILD_TESTS=OFF \
      -DCMAKE_PREFIX_PATH="$TOOLS" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache && \
    ninja -C build -j "${JOBS:-$(nproc)}" ladle
RUN python packaging/bundle.py build /bundle && \
    packaging/root_filesystem.sh /bundle "$TOOLS/ssl/cacert.pem" /image

FROM scratch
COPY --from=builder /image /
LABEL org.opencontainers.image.title=Ladle \
      org.opencontainers.image.description="Streams mixed, augmented image batches to trainers"
ENV PATH=/opt/ladle/bin XDG_CACHE_HOME=/cache \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
EXPOSE 50051 9090
ENTRYPOINT ["ladle"]
CMD ["--help"]
