-- Reads and writes single nodes, and logs each change. It checks nothing.
-- @include opened

local function split(path)
  local parent, name = path:match("^(.*)/([^/]+)$")
  return parent == "" and "/" or parent, name
end

local function read_node(path)
  if path == "/" then
    return { version = 0, chunks = 0 }
  end
  local json = redis.call("HGET", keys.nodes, path)
  return json and cjson.decode(json)
end

local function read_chunk(path, number)
  return redis.call("HGET", keys.chunks, number .. path)
end

local function drop_chunks(path, first, last)
  for number = first, last do
    redis.call("HDEL", keys.chunks, number .. path)
  end
end

local function log_change(kind, path)
  local position = redis.call("HINCRBY", keys.meta, "position", 1)
  redis.call("XADD", keys.changes, "MAXLEN", "~", settings.changes, "0-" .. position, "kind", kind, "path", path)
end

-- `node.data` is a list of chunks. `old` is the node that it replaces, if any.
local function write_node(path, node, old)
  redis.call("HSET", keys.nodes, path, cjson.encode({ version = node.version, chunks = node.chunks, lease = node.lease }))
  for number, chunk in ipairs(node.data) do
    redis.call("HSET", keys.chunks, number .. path, chunk)
  end
  if old then
    drop_chunks(path, node.chunks + 1, old.chunks)
  else
    index_add(keys.children, split(path))
    if node.lease then
      index_add(keys.ephemerals, node.lease, path)
    end
  end
  log_change(old and "changed" or "created", path)
end

local function erase_node(path, node)
  redis.call("HDEL", keys.nodes, path)
  drop_chunks(path, 1, node.chunks)
  index_remove(keys.children, split(path))
  if node.lease then
    index_remove(keys.ephemerals, node.lease, path)
  end
  log_change("deleted", path)
end
