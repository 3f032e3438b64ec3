-- Removes a lease and its nodes.
-- @include nodes

local function end_lease(lease)
  redis.call("HDEL", keys.leases, lease)
  redis.call("ZREM", keys.deadlines, lease)
  for _, path in ipairs(index_members(keys.ephemerals, lease)) do
    erase_node(path, read_node(path))
  end
end
