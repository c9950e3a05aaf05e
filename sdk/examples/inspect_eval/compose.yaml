services:
  default:
    image: base
    mem_limit: 256m
    network_mode: none
    x-sbx:
      # This runs once. Each sample starts from a snapshot of the result.
      setup: seq 1 1000 > numbers.txt
