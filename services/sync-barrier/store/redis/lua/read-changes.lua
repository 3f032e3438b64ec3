-- Reads the changes after a mark. If they are not all to be had, it reads those that are.
--
-- Input:  ARGV[1]  the mark's generation
--         ARGV[2]  the mark's position
-- Output: { the current generation, the position before the first change read, { { kind, path }, ... } }
-- @include opened

local meta = redis.call("HMGET", keys.meta, "generation", "position")
local after = meta[2] - redis.call("XLEN", keys.changes)
if meta[1] == ARGV[1] then
  after = math.max(after, ARGV[2])
end
local changes = {}
for i, entry in ipairs(redis.call("XRANGE", keys.changes, "0-" .. (after + 1), "+")) do
  changes[i] = { entry[2][2], entry[2][4] }
end
return { meta[1], after, changes }
