// The part of the store that runs in Redis, and its format, version 1. Each key is `PREFIX:NAME`:
//
//   meta      hash  `format`; `epoch`, in 20 digits; `writer`, 16 random characters; and of that
//                   writer's batches, by their serials: `stored`, the last that counts; `closed`,
//                   up to which none can come any more; `staging`, with `parts` and `loose` chunks
//   past      list  The last 64 writers, each followed by its `stored`
//   records, pieces, objects
//             hash  Values by key: `v` and the bytes, or `c`, a run of chunks, and bytes that go
//                   before those. An object's key is its app, bucket and key, and its bytes follow
//                   its group, a byte that tells if it has an event time, and that time
//   records-order, pieces-order, objects-order
//             zset  The same keys, all with the score 0, so that they sort as bytes
//   chunks    hash  Up to 1 MiB each, by writer and number. A name is never used twice
//   staged    list  Pages of the batch that is being sent
//   log       list  Pages of a batch that counts, but was too large to apply in one step. Whoever
//                   finds any applies them before anything else
//   trash     list  Runs of chunks that nothing names any more
//
// Numbers are big-endian, and text follows its length in 4 bytes. A run is a writer, then its first
// number and its size in bytes, in 8 bytes each. A page is a row of changes: `p` (put), `e` (erase)
// or `r` (erase a range), a byte for the table, and two texts.
#pragma once

#include <array>
#include <string_view>

namespace sakia::impl::redis {

inline constexpr std::array<std::string_view, 12> key_names{
    "meta",    "past",          "chunks", "staged",       "log",     "trash",
    "records", "records-order", "pieces", "pieces-order", "objects", "objects-order"};

/// Its first argument is a verb. It answers with a list that starts with a word: `ok`; `more`,
/// which is `ok` with work left for `tidy`; `again`, if it had other work to do first; or a
/// refusal. Every verb may be repeated.
inline constexpr std::string_view script = R"lua(
local call = redis.call
local meta, past, chunks, staged, log, trash = unpack(KEYS, 1, 6)
local chunk_size, chunk_cost = 1048576, 64
local budget = 4096

local format, epoch, writer, stored, closed, staging, parts, loose = unpack(call('HMGET', meta,
  'format', 'epoch', 'writer', 'stored', 'closed', 'staging', 'parts', 'loose'))
if format and format ~= '1' then return {'format', format} end

-- After one write that needs no memory, a full Redis lets the script go on.
local function write_even_if_full() call('HDEL', meta, '') end

local function table_keys(number) return KEYS[7 + 2 * number], KEYS[8 + 2 * number] end
local function chunk_name(owner, number) return owner .. string.format('%d', number) end

local function drop_chunks(value)
  if value and value:byte() == 99 then call('RPUSH', trash, value:sub(2, 33)) end
end

-- Returns false if the budget ran out first.
local function erase_range(values, order, from, before)
  while budget > 0 do
    local keys = call('ZRANGEBYLEX', order, '[' .. from, '(' .. before, 'LIMIT', 0, 256)
    if #keys == 0 then return true end
    for _, value in ipairs(call('HMGET', values, unpack(keys))) do
      drop_chunks(value)
      budget = budget - 1 - #(value or '') / 4096
    end
    call('HDEL', values, unpack(keys))
    call('ZREM', order, unpack(keys))
    if #keys < 256 then return true end
  end
  return false
end

-- What the budget does not cover goes to the front of the log.
local function apply(page)
  local at = 1
  while at <= #page and budget > 0 do
    local kind, number, key, value, after = struct.unpack('>c1BI4c0I4c0', page, at)
    local values, order = table_keys(number)
    if kind == 'p' then
      if call('ZADD', order, '0', key) == 0 then drop_chunks(call('HGET', values, key)) end
      call('HSET', values, key, value)
    elseif kind == 'e' then
      if call('ZREM', order, key) == 1 then
        drop_chunks(call('HGET', values, key))
        call('HDEL', values, key)
      end
    elseif not erase_range(values, order, key, value) then
      break
    end
    budget = budget - 1 - #value / 4096
    at = after
  end
  if at <= #page then call('LPUSH', log, page:sub(at)) end
end

local function free_run(run)
  local owner, number, size = struct.unpack('>c16I8I8', run)
  while size > 0 and budget > 0 do
    call('HDEL', chunks, chunk_name(owner, number))
    number, size, budget = number + 1, size - chunk_size, budget - chunk_cost
  end
  if size > 0 then call('LPUSH', trash, struct.pack('>c16I8I8', owner, number, size)) end
end

local function tidy()
  for _, job in ipairs({{log, apply}, {trash, free_run}}) do
    while call('EXISTS', job[1]) == 1 do
      if budget <= 0 then return 'more' end
      job[2](call('LPOP', job[1]))
    end
  end
  return 'ok'
end

local function discard_staged()
  if not staging then return end
  call('UNLINK', staged)
  call('HDEL', meta, 'staging', 'parts', 'loose')
  call('RPUSH', trash, loose)
  staging = false
end

-- The last stored batch of a writer, if that is known.
local function stored_by(who)
  if who == writer then return stored end
  for _, entry in ipairs(call('LRANGE', past, 0, -1)) do
    if entry:sub(1, 16) == who then return entry:sub(17) end
  end
  return ''
end

local verbs = {}

function verbs.tidy() return {tidy()} end

function verbs.open(new_epoch, me)
  -- A batch must not meet a forbidden command when it is half applied.
  for name in ('EXISTS HDEL HGET HMGET HSET LPOP LPUSH LRANGE LTRIM RENAME RPUSH UNLINK ZADD '
      .. 'ZRANGEBYLEX ZREM'):gmatch('%S+') do
    local count = ({EXISTS = 1, LPOP = 1, HSET = 3, LRANGE = 3, LTRIM = 3, ZADD = 3,
      ZRANGEBYLEX = 3})[name] or 2
    if not redis.acl_check_cmd(name, unpack(KEYS, 1, count)) then return {'forbidden', name} end
  end
  if epoch and epoch > new_epoch then return {'fenced', epoch, ''} end
  write_even_if_full()
  if writer ~= me then
    if stored_by(me) ~= '' then return {'fenced', epoch, ''} end
    discard_staged()
    if writer then
      call('LPUSH', past, writer .. stored)
      call('LTRIM', past, 0, 63)
    end
    call('HSET', meta, 'format', '1', 'epoch', new_epoch, 'writer', me, 'stored', 0, 'closed', 0)
  end
  return {tidy()}
end

-- Ends a batch, unless it is stored, and gives the last that is.
function verbs.settle(me, serial)
  write_even_if_full()
  if writer ~= me then return {'ok', stored_by(me)} end
  if staging and tonumber(staging) <= tonumber(serial) then discard_staged() end
  call('HSET', meta, 'closed', math.max(tonumber(closed), tonumber(serial)))
  return {tidy(), stored}
end

-- Takes one part of a batch. `run` covers the chunks of all its parts so far, and `...` are the
-- last of those.
function verbs.part(my_epoch, me, serial, expected, index, is_last, grows, page, run, ...)
  if writer ~= me then
    local last = stored_by(me)
    if last ~= '' or (epoch and epoch > my_epoch) then return {'fenced', epoch, last} end
    return {'step'}
  end
  if stored == serial then
    write_even_if_full()
    call('HSET', meta, 'stored', serial)  -- The sync for this covers what a crash left unsynced.
    return {tidy()}
  end
  if stored ~= expected then return {'step'} end
  if tonumber(serial) <= tonumber(closed) then return {'gone'} end
  local have = staging == serial and tonumber(parts) or 0
  if tonumber(index) < have then return {'ok'} end
  if tonumber(index) > have then return {'gone'} end

  if grows == '0' then write_even_if_full() end
  call('HSET', meta, 'closed', tonumber(serial) - 1)
  if staging ~= serial then discard_staged() end
  local _, first, size = struct.unpack('>c16I8I8', run)
  local count = select('#', ...)
  for i, bytes in ipairs({...}) do
    call('HSET', chunks, chunk_name(me, first + size / chunk_size - count + i - 1), bytes)
  end
  if is_last == '0' then
    call('RPUSH', staged, page)
    call('HSET', meta, 'staging', serial, 'parts', have + 1, 'loose', run)
    return {'ok'}
  end
  call('HSET', meta, 'stored', serial, 'closed', serial)
  if staging then
    call('HDEL', meta, 'staging', 'parts', 'loose')
    call('RPUSH', staged, page)
    call('RENAME', staged, log)
  else
    apply(page)
  end
  return {tidy()}
end

-- Adds a value and its first chunk to an answer, and gives their size.
local function add_value(answer, value)
  local first = ''
  if value:byte() == 99 then
    local owner, number = struct.unpack('>c16I8', value, 2)
    first = call('HGET', chunks, chunk_name(owner, number)) or ''
  end
  answer[#answer + 1] = value
  answer[#answer + 1] = first
  return #value + #first
end

function verbs.get(number, key)
  local answer = {'ok'}
  local value = call('HGET', (table_keys(number)), key)
  if value then add_value(answer, value) end
  return answer
end

-- The second word tells whether the range may have more.
function verbs.scan(number, command, start, stop, most)
  local values, order = table_keys(number)
  local keys = call(command, order, start, stop, 'LIMIT', 0, most)
  local answer, size = {'ok', #keys == tonumber(most) and '1' or '0'}, 0
  for _, key in ipairs(keys) do
    if size >= chunk_size then
      answer[2] = '1'
      break
    end
    answer[#answer + 1] = key
    size = size + #key + add_value(answer, call('HGET', values, key))
  end
  return answer
end

local verb = ARGV[1]
if (verb == 'get' or verb == 'scan' or verb == 'part') and call('EXISTS', log) == 1 then
  tidy()
  return {'again'}
end
return verbs[verb](unpack(ARGV, 2))
)lua";

}  // namespace sakia::impl::redis
