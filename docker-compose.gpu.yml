# A GPU reservation fails on a host without one, so it is an override:
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  demur:
    build:
      args:
        DEVICE: gpu
    environment:
      - DEMUR_DEVICE=cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
