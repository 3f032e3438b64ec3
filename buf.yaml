version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
breaking:
  use: [FILE]
  # The public API and the stored records must last. The calls between services change freely.
  ignore:
    - proto/lockstep/v1/barrier_service.proto
    - proto/lockstep/v1/failure.proto
    - proto/lockstep/v1/frames.proto
    - proto/lockstep/v1/resource_service.proto
    - proto/lockstep/v1/task_service.proto
    - proto/lockstep/v1/znode_service.proto
