"""The Lua behind the Redis store.

A full Redis refuses a script only at its first write, and only if that can grow memory. So each
script that adds data starts with such a write, and then runs whole or not at all.
"""

LINK_KEYS = ("head", "window", "ids", "id-order", "designs", "design-order", "claim", "history")

_LINK = """
local head, window, ids, id_order, designs, design_order, claim, history = unpack(KEYS)
local function standing()
  local found = redis.call('HMGET', head, 'generation', 'frames', 'lineage')
  if not found[1] then return nil end
  return {found[1], found[2] or '', found[3] or '', redis.call('GET', claim) or ''}
end
local function record(name) return redis.call('HGET', head, name) or '' end
local function past() return {redis.call('LRANGE', history, 0, -1), record('summary')} end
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
local function page(first, most, room)
  local found = {}
  while #found < most and room > 0 do
    local frame = redis.call('LINDEX', window, first + #found)
    if not frame then break end
    found[#found + 1], room = frame, room - #frame
  end
  return found
end
local now = standing()
"""

HEAD = _LINK + "return now"

SETTINGS = _LINK + "return now and {now, record('settings')}"

HISTORY = _LINK + "return now and past()"

# The bytes of the settings, the checkpoint and the latest frame.
SIZE = (
    _LINK
    + """
local function size(name) return redis.call('HSTRLEN', head, name) end
return size('settings') + size('checkpoint') + #(redis.call('LINDEX', window, -1) or '')
"""
)

# ARGV: the generation and frame count that the reader has, a page's bytes, and whether to add the
# frame ids, the designs' sizes and the history. Gives how many frames the reader lacks, and their
# first page.
OPEN = (
    _LINK
    + """
if not now then return nil end
local missing = (tonumber(now[2]) or 0) - (now[1] == ARGV[1] and tonumber(ARGV[2]) or 0)
missing = math.max(math.min(missing, redis.call('LLEN', window)), 0)
local found = {now, record('settings'), record('checkpoint'), missing,
  page(-missing, missing, tonumber(ARGV[3]))}
local function pairs_of(command, hash, order)
  local listed = {}
  for i, key in ipairs(order) do listed[i] = {key, redis.call(command, hash, key) or ''} end
  return listed
end
if ARGV[4] == '1' then
  found[6] = pairs_of('HGET', ids, redis.call('LRANGE', id_order, 0, -1))
  found[7] = pairs_of('HSTRLEN', designs, redis.call('ZRANGE', design_order, 0, -1))
  found[8] = past()
end
return found
"""
)

# ARGV: the count after which frames are wanted, how many, and a page's bytes.
PAGE = (
    _LINK
    + """
local first = now and tonumber(ARGV[1]) - tonumber(now[2]) or 0
return {now or {}, first < 0 and page(first, tonumber(ARGV[2]), tonumber(ARGV[3])) or {}}
"""
)

# ARGV: the command that adds to the key, its lifetime in seconds, then what to add.
DRAFT = """
redis.call(ARGV[1], KEYS[1], unpack(ARGV, 3))
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""

# KEYS: the link's, then the drafts of its window, designs and history. ARGV: generation, frames,
# lineage, settings, checkpoint, the counts of frames, ids and entries, the summary, the ids, and
# the designs' keys.
CREATE = (
    _LINK
    + """
local drafts = {[window] = KEYS[9], [designs] = KEYS[10], [history] = KEYS[11]}
local id_count = tonumber(ARGV[7])
local first_design = 10 + 2 * id_count
local evicted = redis.call('LLEN', drafts[window]) ~= tonumber(ARGV[6])
  or redis.call('HLEN', drafts[designs]) ~= #ARGV - first_design + 1
  or redis.call('LLEN', drafts[history]) ~= tonumber(ARGV[8])
if now or evicted then
  redis.call('UNLINK', unpack(KEYS, 9))
  return now and 0 or -1
end
redis.call('HSET', head, 'generation', ARGV[1], 'frames', ARGV[2], 'lineage', ARGV[3],
  'settings', ARGV[4], 'checkpoint', ARGV[5], 'summary', ARGV[9])
redis.call('UNLINK', window, ids, id_order, designs, design_order, claim, history)
for key, draft in pairs(drafts) do
  if redis.call('PERSIST', draft) == 1 then redis.call('RENAME', draft, key) end
end
for i = 10, first_design - 1, 2 do add_id(ARGV[i], ARGV[i + 1], id_count) end
for i = first_design, #ARGV do redis.call('ZADD', design_order, next_use(), ARGV[i]) end
return 1
"""
)

DELETE = "return redis.call('UNLINK', unpack(KEYS))"

FRAME_DIGEST = _LINK + "return redis.call('HGET', ids, ARGV[1])"

# ARGV: generation, frames, lineage, claim, frame, checkpoint, window, id key, digest, ids kept,
# design key, design, next lineage, tail, entry, summary, entries kept.
COMMIT = (
    _LINK
    + """
if not now or now[1] ~= ARGV[1] or now[2] ~= ARGV[2] or now[3] ~= ARGV[3] then return 0 end
redis.call('RPUSH', window, ARGV[5])
redis.call('LTRIM', window, -tonumber(ARGV[7]) - tonumber(ARGV[14]), -1)
redis.call('RPUSH', history, ARGV[15])
redis.call('LTRIM', history, -tonumber(ARGV[17]), -1)
redis.call('HSET', head, 'lineage', ARGV[13], 'summary', ARGV[16])
if ARGV[14] == '0' then redis.call('HSET', head, 'checkpoint', ARGV[6]) end
redis.call('HINCRBY', head, 'frames', 1)
if ARGV[8] ~= '' then add_id(ARGV[8], ARGV[9], tonumber(ARGV[10])) end
if ARGV[11] ~= '' then add_design(ARGV[11], ARGV[12], 2 * tonumber(ARGV[7])) end
if now[4] == ARGV[4] then redis.call('DEL', claim) end
return 1
"""
)

# ARGV: generation, frames, lineage, checkpoint.
PUT_CHECKPOINT = (
    _LINK
    + """
if not now or now[1] ~= ARGV[1] or now[2] ~= ARGV[2] or now[3] ~= ARGV[3] then return 0 end
return redis.call('HSET', head, 'checkpoint', ARGV[4])
"""
)

RELEASE = _LINK + "return now and now[4] == ARGV[1] and redis.call('DEL', claim)"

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

# Gives the design's size. A use is noted with pcall, since reading must go on when Redis is full.
USE_LINK_DESIGN = (
    _LINK
    + """
local size = redis.call('HSTRLEN', designs, ARGV[1])
if size > 0 and redis.call('ZRANGE', design_order, -1, -1)[1] ~= ARGV[1] then
  redis.pcall('ZADD', design_order, next_use(), ARGV[1])
end
return size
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

# Gives the design's size.
USE_DESIGN = (
    _DESIGN
    + """
if redis.call('EXISTS', design) == 0 then return nil end
redis.pcall('EXPIRE', design, ARGV[1])
redis.pcall('ZADD', order, now, design)
return redis.call('STRLEN', design)
"""
)
