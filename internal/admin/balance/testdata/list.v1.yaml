version: 1
rules:
  - device: "007"
    action: never
    why: billing needs its order
  - device: pump-7
    action: pin
    buckets: 8
    expires: 2026-03-01T14:00:00Z
