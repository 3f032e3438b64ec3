-- The clock on which leases end. It moves only while sync-barriers can write to Redis, which they do at every sweep,
-- so neither an outage nor a jump of the machine's clock ends a lease. embedded/lease-clock.ts does the same.
-- @include keys

local function give_grace(clock_ms)
  local leases = redis.call("HGETALL", keys.leases)
  for i = 1, #leases, 2 do
    redis.call("ZADD", keys.deadlines, clock_ms + leases[i + 1] + settings.graceMs, leases[i])
  end
end

local function advance_clock()
  local time = redis.call("TIME")
  local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
  local last = redis.call("HMGET", keys.meta, "clockMs", "seenAtMs")
  local silence_ms = math.max(0, now_ms - (last[2] or now_ms))
  local clock_ms = (last[1] or 0) + math.min(silence_ms, settings.longestStepMs)
  redis.call("HSET", keys.meta, "clockMs", clock_ms, "seenAtMs", now_ms)
  if silence_ms > settings.outageMs then
    give_grace(clock_ms)
  end
  return clock_ms
end

-- It never shortens a grace period.
local function extend_lease(lease, ttl_ms)
  local deadline_ms = advance_clock() + ttl_ms
  redis.call("ZADD", keys.deadlines, math.max(deadline_ms, redis.call("ZSCORE", keys.deadlines, lease) or 0), lease)
end
