# From the repository's root:  docker build -f docker/Dockerfile --build-arg VARIANT=cuda -t hpsearch .
ARG VARIANT=cpu

FROM python:3.12-slim AS cpu
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu

# PyTorch's wheels bring the CUDA libraries; the driver comes from the host.
FROM python:3.12-slim AS cuda
RUN pip install --no-cache-dir torch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${VARIANT}
COPY pyproject.toml README.md LICENSE /source/
COPY hpsearch /source/hpsearch
RUN pip install --no-cache-dir "/source[postgres]" \
    && useradd --create-home --uid 1000 hpsearch \
    && install --directory --owner hpsearch /work
USER 1000
ENV HPSEARCH_WORKDIR=/work
WORKDIR /study
ENTRYPOINT ["hpsearch"]
CMD ["--help"]
