-- Applies operations in order, all or none. Run again with the same id, it only repeats its answer.
--
-- Input:  ARGV[1]   JSON { id, lane, lease?, operations }, in which an operation's data is replaced by `chunks`, a count
--         ARGV[2..] the operations' chunks, in order
-- Output: the Outcome of store.ts, as JSON
-- @include draft

local transaction = cjson.decode(ARGV[1])

local last_argument = 1
local function take_chunks(count)
  last_argument = last_argument + count
  return { unpack(ARGV, last_argument - count + 1, last_argument) }
end

local function has_ended(lease)
  return lease and redis.call("HEXISTS", keys.leases, lease) == 0
end

-- `create` and `step` return a result, or the name of a refusal.
local function create(operation, data)
  local parent = draft.node((split(operation.path)))
  if not parent then
    return "no-parent"
  elseif parent.lease then
    return "ephemeral-parent"
  elseif has_ended(operation.lease) then
    return "no-lease"
  end
  local path = operation.sequential and draft.numbered(operation.path) or operation.path
  if draft.node(path) then
    return "node-exists"
  end
  draft.put(path, data, 0, operation.lease)
  return { path = path, version = 0 }
end

local function step(operation)
  local path, data = operation.path, operation.chunks and take_chunks(operation.chunks)
  if operation.kind == "create" then
    return create(operation, data)
  end
  local node = draft.node(path)
  if not node then
    return "no-node"
  elseif operation.version and operation.version ~= node.version then
    return "wrong-version"
  elseif operation.kind == "check" then
    return data and not draft.holds(path, data) and "wrong-data" or { path = path, version = node.version }
  elseif operation.kind == "set" then
    draft.put(path, data, node.version + 1, node.lease)
    return { path = path, version = node.version + 1 }
  elseif not operation.recursive and #draft.children(path) > 0 then
    return "has-children"
  end
  draft.remove_all(path)
  return { path = path, version = -1 }
end

local function decide()
  if has_ended(transaction.lease) then
    return cjson.encode({ applied = false, index = -1, refusal = "no-lease" })
  end
  local results = {}
  for number, operation in ipairs(transaction.operations) do
    local result = step(operation)
    if type(result) == "string" then
      return cjson.encode({ applied = false, index = number - 1, refusal = result })
    end
    results[number] = cjson.encode(result)
  end
  draft.commit()
  -- By hand, because cjson writes an empty list as {}.
  return '{"applied":true,"results":[' .. table.concat(results, ",") .. "]}"
end

local outcome = redis.call("HGET", keys.receipts, transaction.id)
if not outcome then
  outcome = decide()
  local lane = keys[transaction.lane]
  redis.call("HSET", keys.receipts, transaction.id, outcome)
  if redis.call("RPUSH", lane, transaction.id) > settings.receipts then
    redis.call("HDEL", keys.receipts, redis.call("LPOP", lane))
  end
end
return outcome
