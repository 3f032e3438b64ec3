-- Lists a node's children.
--
-- Input:  ARGV[1]  path
-- Output: { name, ... }, or nil if there is no such node
-- @include nodes

return read_node(ARGV[1]) and index_members(keys.children, ARGV[1])
