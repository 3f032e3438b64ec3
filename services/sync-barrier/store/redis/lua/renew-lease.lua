-- Gives a lease its whole time again.
--
-- Input:  ARGV[1]  lease
-- Output: 1, or 0 if the lease has ended
-- @include opened
-- @include lease-clock

local ttl_ms = redis.call("HGET", keys.leases, ARGV[1])
if not ttl_ms then
  return 0
end
extend_lease(ARGV[1], ttl_ms)
return 1
