-- Starts a lease, or renews it if it is alive.
--
-- Input:  ARGV[1]  lease
--         ARGV[2]  its time in milliseconds
-- Output: nil
-- @include opened
-- @include lease-clock

extend_lease(ARGV[1], ARGV[2])
redis.call("HSET", keys.leases, ARGV[1], ARGV[2])
