-- The tree as it would be after some writes. Redis cannot undo a script, so none is made until `draft.commit`.
-- @include nodes

local draft = {}
local touched = {} -- path -> node, or false once deleted
local created = {} -- parent's path -> the names created below it
local writes = {}
local next_sequence

function draft.node(path)
  if touched[path] == nil then
    touched[path] = read_node(path)
  end
  return touched[path]
end

function draft.holds(path, data)
  local node = draft.node(path)
  if node.chunks ~= #data then
    return false
  end
  for number, chunk in ipairs(data) do
    if chunk ~= (node.data and node.data[number] or read_chunk(path, number)) then
      return false
    end
  end
  return true
end

function draft.children(path)
  local children, seen = {}, {}
  for _, names in ipairs({ index_members(keys.children, path), created[path] }) do
    for _, name in ipairs(names) do
      local child = path .. "/" .. name
      if touched[child] ~= false and not seen[child] then
        seen[child] = true
        table.insert(children, child)
      end
    end
  end
  return children
end

function draft.put(path, data, version, lease)
  local old = draft.node(path)
  local node = { data = data, chunks = #data, version = version, lease = lease }
  touched[path] = node
  if not old then
    local parent, name = split(path)
    created[parent] = created[parent] or {}
    table.insert(created[parent], name)
  end
  table.insert(writes, function()
    write_node(path, node, old)
  end)
end

-- Children go before their parent.
function draft.remove_all(path)
  for _, child in ipairs(draft.children(path)) do
    draft.remove_all(child)
  end
  local node = draft.node(path)
  touched[path] = false
  table.insert(writes, function()
    erase_node(path, node)
  end)
end

function draft.numbered(prefix)
  next_sequence = next_sequence or tonumber(redis.call("HGET", keys.meta, "sequence")) or 0
  local path
  repeat
    path = prefix .. string.format("%0" .. settings.sequenceDigits .. ".0f", next_sequence)
    next_sequence = next_sequence + 1
  until not draft.node(path)
  return path
end

function draft.commit()
  for _, write in ipairs(writes) do
    write()
  end
  if next_sequence then
    redis.call("HSET", keys.meta, "sequence", next_sequence)
  end
end
