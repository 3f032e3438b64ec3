-- Reads one node.
--
-- Input:  ARGV[1]  path
-- Output: { version, lease or nil, { chunk, ... } }, or nil if there is no such node
-- @include nodes

local node = read_node(ARGV[1])
if not node then
  return false
end
local data = {}
for number = 1, node.chunks do
  data[number] = read_chunk(ARGV[1], number)
end
return { node.version, node.lease or false, data }
