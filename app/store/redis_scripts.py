"""The Lua behind the Redis store.

A full Redis refuses a script only at its first write, and only if that can grow memory. So each
script that adds data starts with such a write, and then runs whole or not at all.
"""

LINK_KEYS = ("head", "window", "ids", "id-order", "designs", "design-order", "claim")

_LINK = """
local head, window, ids, id_order, designs, design_order, claim = unpack(KEYS)
local function standing()
  local found = redis.call('HMGET', head, 'generation', 'frames')
  if not found[1] then return nil end
  return {found[1], found[2] or '', redis.call('GET', claim) or ''}
end
local function record(name) return redis.call('HGET', head, name) or '' end
local function next_use()
  return (tonumber(redis.call('ZRANGE', design_order, -1, -1, 'WITHSCORES')[2]) or 0) + 1
end
local function add_design(key, value, keep)
  redis.call('HSET', designs, key, value)
  redis.call('ZADD', design_order, next_use(), key)
  for _, old in ipairs(redis.call('ZRANGE', design_order, 0, -keep - 1)) do
    redis.call('HDEL', designs, old)
    redis.call('ZREM', design_order, old)
  end
end
local function add_id(key, digest, keep)
  redis.call('HSET', ids, key, digest)
  if redis.call('RPUSH', id_order, key) > keep then
    redis.call('HDEL', ids, redis.call('LPOP', id_order))
  end
end
local now = standing()
"""

HEAD = _LINK + "return now"

SETTINGS = _LINK + "return now and {now, record('settings')}"

# ARGV: the generation and frame count that the reader has.
SNAPSHOT = (
    _LINK
    + """
if not now then return nil end
local missing = (tonumber(now[2]) or 0) - (now[1] == ARGV[1] and tonumber(ARGV[2]) or 0)
local frames = missing > 0 and redis.call('LRANGE', window, -missing, -1) or {}
return {now, record('settings'), record('checkpoint'), frames}
"""
)

DUMP = (
    _LINK
    + """
if not now then return nil end
local function pairs_of(hash, order)
  local found = {}
  for i, key in ipairs(order) do found[i] = {key, redis.call('HGET', hash, key) or ''} end
  return found
end
return {{now, record('settings'), record('checkpoint'), redis.call('LRANGE', window, 0, -1)},
  pairs_of(ids, redis.call('LRANGE', id_order, 0, -1)),
  pairs_of(designs, redis.call('ZRANGE', design_order, 0, -1))}
"""
)

# ARGV: generation, frames, settings, checkpoint, three counts, then frames, ids and designs.
CREATE = (
    _LINK
    + """
if now then return 0 end
redis.call('HSET', head, 'generation', ARGV[1], 'frames', ARGV[2], 'settings', ARGV[3],
  'checkpoint', ARGV[4])
redis.call('DEL', window, ids, id_order, designs, design_order, claim)
local at = 8
for _ = 1, tonumber(ARGV[5]) do redis.call('RPUSH', window, ARGV[at]); at = at + 1 end
for _ = 1, tonumber(ARGV[6]) do add_id(ARGV[at], ARGV[at + 1], tonumber(ARGV[6])); at = at + 2 end
for i = at, #ARGV, 2 do add_design(ARGV[i], ARGV[i + 1], tonumber(ARGV[7])) end
return 1
"""
)

DELETE = "return redis.call('DEL', unpack(KEYS))"

FRAME_DIGEST = _LINK + "return redis.call('HGET', ids, ARGV[1])"

# ARGV: generation, frames, claim, frame, checkpoint, window, id key, digest, ids kept,
# design key, design.
COMMIT = (
    _LINK
    + """
if not now or now[1] ~= ARGV[1] or now[2] ~= ARGV[2] then return 0 end
redis.call('RPUSH', window, ARGV[4])
redis.call('LTRIM', window, -tonumber(ARGV[6]), -1)
redis.call('HSET', head, 'checkpoint', ARGV[5])
redis.call('HINCRBY', head, 'frames', 1)
if ARGV[7] ~= '' then add_id(ARGV[7], ARGV[8], tonumber(ARGV[9])) end
if ARGV[10] ~= '' then add_design(ARGV[10], ARGV[11], 2 * tonumber(ARGV[6])) end
if now[3] == ARGV[3] then redis.call('DEL', claim) end
return 1
"""
)

CLAIM = _LINK + "return now and redis.call('SET', claim, ARGV[1], 'NX', 'PX', ARGV[2])"

# ARGV: generation, key, design, how many to keep.
PUT_LINK_DESIGN = (
    _LINK
    + """
if not now or now[1] ~= ARGV[1] then return 0 end
add_design(ARGV[2], ARGV[3], tonumber(ARGV[4]))
return 1
"""
)

# A use is noted with pcall, since reading must go on when Redis is full.
GET_LINK_DESIGN = (
    _LINK
    + """
local found = redis.call('HGET', designs, ARGV[1])
if found and redis.call('ZRANGE', design_order, -1, -1)[1] ~= ARGV[1] then
  redis.pcall('ZADD', design_order, next_use(), ARGV[1])
end
return found
"""
)

# KEYS: the design, then the order of use and the sizes. ARGV[1]: its lifetime in seconds.
_DESIGN = """
local design, order, sizes = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
"""

# ARGV[2]: the record; ARGV[3]: the budget. Designs share a hash tag, so older ones are in reach.
PUT_DESIGN = (
    _DESIGN
    + """
redis.call('SET', design, ARGV[2], 'EX', ARGV[1])
local before = tonumber(redis.call('HGET', sizes, design)) or 0
redis.call('HSET', sizes, design, #ARGV[2])
redis.call('ZADD', order, now, design)
local total = redis.call('HINCRBY', sizes, 'total', #ARGV[2] - before)
while true do
  local old, used = unpack(redis.call('ZRANGE', order, 0, 0, 'WITHSCORES'))
  if old == design or (total <= tonumber(ARGV[3]) and now - used < tonumber(ARGV[1])) then break end
  total = redis.call('HINCRBY', sizes, 'total', 0 - (redis.call('HGET', sizes, old) or 0))
  redis.call('DEL', old)
  redis.call('HDEL', sizes, old)
  redis.call('ZREM', order, old)
end
"""
)

# ARGV[2]: whether to return the record.
USE_DESIGN = (
    _DESIGN
    + """
if redis.call('EXISTS', design) == 0 then return nil end
redis.pcall('EXPIRE', design, ARGV[1])
redis.pcall('ZADD', order, now, design)
return ARGV[2] == '1' and redis.call('GET', design) or 1
"""
)
