# From the repository's root:  docker build -f docker/Dockerfile --build-arg VARIANT=cuda -t hpsearch .
ARG VARIANT=cpu

FROM python:3.12-slim AS base
# Triton compiles C even for some eager operations, and torch.compile on a CPU compiles C++.
# Python's headers are in the image already.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm --recursive /var/lib/apt/lists/*

FROM base AS cpu
ENV TORCH_BUILD=cpu

# PyTorch's wheels bring the CUDA libraries; the driver comes from the host.
FROM base AS cuda
ARG CUDA_BUILD=cu130
ENV TORCH_BUILD=${CUDA_BUILD} NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${VARIANT}
COPY constraints.txt /source/
# PyTorch's index need not have the pinned versions of other packages; the next pip brings those.
RUN pip install --no-cache-dir --index-url "https://download.pytorch.org/whl/${TORCH_BUILD}" \
    "$(grep ^torch== /source/constraints.txt)"
COPY pyproject.toml README.md LICENSE /source/
COPY hpsearch /source/hpsearch
# Any user may run it, so that the files it writes can be theirs. Compilers keep caches in HOME, and by USER.
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres]" \
    && useradd --create-home --uid 1000 hpsearch \
    && install --directory --owner hpsearch --mode 1777 /work /home/hpsearch
USER 1000
ENV HPSEARCH_WORKDIR=/work HOME=/home/hpsearch USER=hpsearch
WORKDIR /study
ENTRYPOINT ["hpsearch"]
CMD ["--help"]
