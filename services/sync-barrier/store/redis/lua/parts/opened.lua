-- Stops a script if the keys were flushed, or taken over by another format, since open.lua ran.
-- @include keys

if tonumber(redis.call("HGET", keys.meta, "format")) ~= FORMAT then
  return redis.error_reply("UNOPENED the store's keys were removed or replaced")
end
