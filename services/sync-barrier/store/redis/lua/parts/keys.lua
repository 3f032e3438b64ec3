-- Names the keys, in the order of keys.ts. Every script gets all of them.

local FORMAT = 1

local keys = {
  meta = KEYS[1], -- hash: format, history, generation, position, sequence, clockMs, seenAtMs
  changes = KEYS[2], -- stream: 0-POSITION -> kind, path
  receipts = KEYS[3], -- hash: transaction id -> outcome as JSON
  overwrites = KEYS[4], -- list: the ids in one lane of receipts, oldest first
  others = KEYS[5], -- list: the ids in the other lane
  nodes = KEYS[6], -- hash: path -> JSON { version, chunks, lease }
  chunks = KEYS[7], -- hash: number .. path -> one piece of a node's data
  children = KEYS[8], -- index: parent's path -> names
  leases = KEYS[9], -- hash: lease -> its time in milliseconds
  deadlines = KEYS[10], -- sorted set: leases, by their end on the lease clock
  ephemerals = KEYS[11], -- index: lease -> paths
}

-- An index is a sorted set of OWNER .. "\0" .. MEMBER, all with score 0.
local function index_add(key, owner, member)
  redis.call("ZADD", key, 0, owner .. "\0" .. member)
end

local function index_remove(key, owner, member)
  redis.call("ZREM", key, owner .. "\0" .. member)
end

local function index_members(key, owner)
  local members = redis.call("ZRANGEBYLEX", key, "[" .. owner .. "\0", "(" .. owner .. "\1")
  for i, member in ipairs(members) do
    members[i] = member:sub(#owner + 2)
  end
  return members
end
