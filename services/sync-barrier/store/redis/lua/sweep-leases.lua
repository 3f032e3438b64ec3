-- Moves the lease clock on, and ends the leases whose time is up. Every sync-barrier runs it, several times a second.
--
-- Input:  none
-- Output: nil
-- @include end-lease
-- @include lease-clock

for _, lease in ipairs(redis.call("ZRANGEBYSCORE", keys.deadlines, "-inf", advance_clock())) do
  end_lease(lease)
end
