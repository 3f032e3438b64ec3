-- Runs first on every connection. A server that has restarted or been promoted may have lost writes, so meeting one
-- starts a new generation, which resets every watch, and gives every lease a grace period.
--
-- Input:  ARGV[1]  what identifies this run of this server as the primary
--         ARGV[2]  an unused name for a generation
-- Output: { the format found, the format of these scripts }; if they differ, nothing was written
-- @include lease-clock

local meta = redis.call("HMGET", keys.meta, "format", "history")
local format = tonumber(meta[1]) or FORMAT
if format == FORMAT then
  local clock_ms = advance_clock()
  if meta[2] ~= ARGV[1] then
    redis.call("HSET", keys.meta, "format", FORMAT, "history", ARGV[1], "generation", ARGV[2])
    redis.call("HSETNX", keys.meta, "position", 0)
    redis.call("DEL", keys.changes)
    give_grace(clock_ms)
  end
end
return { format, FORMAT }
