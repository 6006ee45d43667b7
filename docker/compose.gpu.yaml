# Laid over compose.yaml: the CUDA image, and a worker for each free GPU.

services:
  workers:
    build:
      args:
        VARIANT: cuda
        CUDA_BUILD: ${CUDA_BUILD:-cu130}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
