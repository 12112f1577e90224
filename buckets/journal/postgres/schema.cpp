#include "buckets/journal/postgres/schema.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sakia::impl::postgres {
namespace {

constexpr std::uint64_t format_version = 1;

constexpr const char* select_has_schema = "SELECT to_regclass('sakia.format') IS NOT NULL";
constexpr const char* select_format = "SELECT max(version) FROM sakia.format";

// Values are not compressed, which would cost more than the rest of a write, and stay in their row
// if it fits a page. Free room in each page lets a row be replaced with no new index entry.
constexpr const char* tables = R"sql(
CREATE TABLE sakia.format (version int4 NOT NULL);
INSERT INTO sakia.format VALUES (1);

CREATE TABLE sakia.clusters (name text PRIMARY KEY, unfinished_command text NOT NULL);

CREATE TABLE sakia.partitions (
  id int8 PRIMARY KEY,
  cluster text NOT NULL,
  app bytea NOT NULL,
  number int8 NOT NULL,
  epoch int8 NOT NULL DEFAULT 0,
  writer int8 NOT NULL DEFAULT 0,
  stored int8 NOT NULL DEFAULT 0,
  closed int8 NOT NULL DEFAULT 0,
  lost_writes bool NOT NULL DEFAULT false
) WITH (fillfactor = 50, vacuum_truncate = false);

CREATE TABLE sakia.former_writers (
  store int8, turn int8, writer int8 NOT NULL, epoch int8 NOT NULL, stored int8 NOT NULL,
  PRIMARY KEY (store, turn));

CREATE TABLE sakia.rows (
  store int8, key bytea, digest bytea, tail bytea NOT NULL, value bytea NOT NULL, rest int8,
  PRIMARY KEY (store, key, digest)
) WITH (fillfactor = 85, toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE sakia.rows
  ALTER key SET STORAGE EXTERNAL, ALTER tail SET STORAGE EXTERNAL, ALTER value SET STORAGE EXTERNAL,
  ALTER store SET STATISTICS 0, ALTER key SET STATISTICS 0, ALTER digest SET STATISTICS 0,
  ALTER tail SET STATISTICS 0, ALTER value SET STATISTICS 0, ALTER rest SET STATISTICS 0;

CREATE TABLE sakia.chunks (
  store int8, key bytea, digest bytea, start int8, tail bytea NOT NULL, bytes bytea NOT NULL,
  PRIMARY KEY (store, key, digest, start));
ALTER TABLE sakia.chunks ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE sakia.overflow_owners (id int8 PRIMARY KEY, expires timestamptz NOT NULL);
CREATE TABLE sakia.overflow (
  owner int8, object int8, chunk int8, bytes bytea NOT NULL, PRIMARY KEY (owner, object, chunk));
ALTER TABLE sakia.overflow ALTER bytes SET STORAGE EXTERNAL;
)sql";

// An index entry holds at most about 2,700 bytes. So it has a key's head, and for a longer key a
// digest. Ordering by the head and then the tail is ordering by the whole key.
constexpr const char* key_functions = R"sql(
CREATE FUNCTION sakia.head(whole bytea) RETURNS bytea IMMUTABLE RETURN substr(whole, 1, 2048);
CREATE FUNCTION sakia.tail(whole bytea) RETURNS bytea IMMUTABLE RETURN substr(whole, 2049);
CREATE FUNCTION sakia.digest(whole bytea) RETURNS bytea IMMUTABLE
  RETURN CASE WHEN length(whole) > 2048 THEN sha256(whole) ELSE '' END;
)sql";

// A writer numbers its batches. `stored` is the last that counts, and none up to `closed` can come
// any more. Each batch first updates its partition's row, so that row's lock orders all of them.
constexpr const char* writer_functions = R"sql(
CREATE FUNCTION sakia.begin_batch(the_id int8, me int8, expected int8, serial int8,
                                  needs_standby bool) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE sakia.partitions SET stored = serial
  WHERE id = the_id AND writer = me AND stored = expected AND closed < serial AND NOT lost_writes
    AND current_setting('fsync') = 'on' AND current_setting('full_page_writes') = 'on'
    AND (NOT needs_standby OR current_setting('synchronous_standby_names') <> '');
  IF NOT FOUND THEN
    RAISE 'the batch is out of turn, or the settings are unsafe' USING ERRCODE = 'SK001';
  END IF;
END $$;

-- A frozen or cut-off writer may be in the middle of a batch, and no timeout covers that.
CREATE FUNCTION sakia.end_batch(the_id int8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  holder xid := (SELECT xmax FROM sakia.partitions WHERE id = the_id);
BEGIN
  PERFORM pg_terminate_backend(pid) FROM pg_locks
  WHERE transactionid = holder AND mode = 'ExclusiveLock' AND granted AND pid <> pg_backend_pid();
EXCEPTION WHEN insufficient_privilege THEN
  RAISE WARNING 'cannot end the transaction of a former owner; give all nodes the same role';
END $$;

CREATE FUNCTION sakia.open_writer(the_id int8, the_cluster text, the_app bytea, the_number int8,
                                  my_epoch int8, me int8,
                                  OUT standing text, OUT latest_epoch int8, OUT has_chunks bool)
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
  p sakia.partitions;
  next_turn int8;
BEGIN
  SELECT * INTO p FROM sakia.partitions WHERE id = the_id;
  IF NOT FOUND OR (p.epoch <= my_epoch AND NOT p.lost_writes) THEN
    PERFORM sakia.end_batch(the_id);
    INSERT INTO sakia.partitions VALUES (the_id, the_cluster, the_app, the_number)
    ON CONFLICT DO NOTHING;
    SELECT * INTO p FROM sakia.partitions WHERE id = the_id FOR UPDATE;
  END IF;
  latest_epoch := p.epoch;
  standing := CASE
    WHEN (p.cluster, p.app, p.number) <> (the_cluster, the_app, the_number) THEN 'taken'
    WHEN p.lost_writes THEN 'lost'
    WHEN p.epoch > my_epoch THEN 'fenced'
    WHEN EXISTS (SELECT FROM sakia.former_writers WHERE store = the_id AND writer = me)
      THEN 'fenced'
    ELSE 'writer' END;
  IF standing <> 'writer' THEN RETURN; END IF;
  IF p.writer NOT IN (0, me) THEN
    SELECT coalesce(max(turn), 0) + 1 INTO next_turn FROM sakia.former_writers WHERE store = the_id;
    INSERT INTO sakia.former_writers VALUES (the_id, next_turn, p.writer, p.epoch, p.stored);
    DELETE FROM sakia.former_writers WHERE store = the_id AND turn <= next_turn - 64;
  END IF;
  -- A try that its writer gave up on may arrive after that writer's batches.
  UPDATE sakia.partitions SET epoch = my_epoch, writer = me,
    stored = CASE WHEN writer = me THEN stored ELSE 0 END,
    closed = CASE WHEN writer = me THEN closed ELSE 0 END
  WHERE id = the_id;
  has_chunks := EXISTS (SELECT FROM sakia.chunks WHERE store = the_id);
END $$;

-- Ends a writer's batches up to `serial`, and gives its last that is stored. Whenever it gives one
-- it has also written, so that its own commit waits for the disk and the standbys.
CREATE FUNCTION sakia.settle(the_id int8, the_cluster text, the_app bytea, the_number int8,
                             my_epoch int8, me int8, acknowledged int8, serial int8,
                             OUT standing text, OUT latest_epoch int8, OUT last_stored int8)
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM sakia.end_batch(id) FROM sakia.partitions WHERE id = the_id AND writer = me;
  UPDATE sakia.partitions SET closed = greatest(closed, serial) WHERE id = the_id AND writer = me
  RETURNING stored INTO last_stored;
  standing := CASE WHEN FOUND THEN 'writer' ELSE 'fenced' END;
  IF standing = 'fenced' THEN
    UPDATE sakia.former_writers SET stored = stored WHERE store = the_id AND writer = me
    RETURNING stored INTO last_stored;
    IF NOT FOUND AND (SELECT count(*) >= 64 AND min(epoch) >= my_epoch
                      FROM sakia.former_writers WHERE store = the_id) THEN
      standing := 'forgotten';
    END IF;
  END IF;
  IF standing <> 'forgotten' AND coalesce(last_stored, -1) < acknowledged THEN
    PERFORM sakia.end_batch(the_id);
    INSERT INTO sakia.partitions (id, cluster, app, number, lost_writes)
    VALUES (the_id, the_cluster, the_app, the_number, true)
    ON CONFLICT (id) DO UPDATE SET lost_writes = true;
  END IF;
  SELECT epoch, CASE WHEN lost_writes THEN 'lost' ELSE standing END INTO latest_epoch, standing
  FROM sakia.partitions WHERE id = the_id;
END $$;
)sql";

/// Erases a little of what one owner has left, and says whether to call it again.
constexpr const char* overflow_functions = R"sql(
CREATE FUNCTION sakia.sweep_overflow() RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
  gone int8;
BEGIN
  SELECT id INTO gone FROM sakia.overflow_owners WHERE expires < now()
  LIMIT 1 FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN RETURN false; END IF;
  DELETE FROM sakia.overflow
  WHERE ctid = ANY (ARRAY(SELECT ctid FROM sakia.overflow WHERE owner = gone LIMIT 256));
  IF NOT FOUND THEN DELETE FROM sakia.overflow_owners WHERE id = gone; END IF;
  RETURN true;
END $$;
)sql";

/// `OFFSET 0` leaves the planner no choice but to look each key up. A range may be of any size, so
/// the function tells the client now and then that it is at work.
std::string erase_function(const std::string& table) {
  return "CREATE FUNCTION sakia.erase_" + table + R"sql(
  (the_id int8, keys bytea[], froms bytea[], befores bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  place tid;
  places tid[] := '{}';
BEGIN
  FOR place IN
    SELECT hit.ctid FROM (SELECT unnest(keys)) AS one (whole), LATERAL (
      SELECT ctid FROM sakia.)sql" +
         table + R"sql(
      WHERE store = the_id AND key = sakia.head(whole) AND digest = sakia.digest(whole)
      OFFSET 0) AS hit
    UNION ALL
    SELECT hit.ctid FROM (SELECT unnest(froms), unnest(befores)) AS span (low, high), LATERAL (
      SELECT ctid FROM sakia.)sql" +
         table + R"sql(
      WHERE store = the_id AND key BETWEEN sakia.head(low) AND sakia.head(high)
        AND key || tail >= low AND key || tail < high
      OFFSET 0) AS hit
  LOOP
    places := places || place;
    CONTINUE WHEN cardinality(places) < 128;
    DELETE FROM sakia.)sql" +
         table + R"sql( WHERE ctid = ANY (places);
    places := '{}';
    RAISE INFO 'erasing';
  END LOOP;
  IF cardinality(places) > 0 THEN
    DELETE FROM sakia.)sql" +
         table + R"sql( WHERE ctid = ANY (places);
  END IF;
END $$;
)sql";
}

/// By default a fifth of a table must be dead first, and vacuum then pauses so often that it can
/// fall behind retention.
std::string vacuum_early(const std::string& table) {
  return "ALTER TABLE sakia." + table + R"sql( SET (
  autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
  autovacuum_vacuum_cost_limit = 2000, toast.autovacuum_vacuum_cost_limit = 2000);
)sql";
}

/// One statement, so that a client which freezes cannot keep the lock.
std::string make_schema() {
  std::string sql = R"sql(DO $schema$ BEGIN
PERFORM pg_advisory_xact_lock(x'53616b6961'::int8);
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sakia') THEN CREATE SCHEMA sakia; END IF;
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'sakia' AND tablename = 'format') THEN
  RETURN;
END IF;
)sql";
  for (const char* part : {tables, key_functions, writer_functions, overflow_functions})
    sql += part;
  for (const char* table : {"rows", "chunks"}) sql += erase_function(table);
  for (const char* table : {"rows", "chunks", "overflow"}) sql += vacuum_early(table);
  return sql + "END $schema$";
}

}  // namespace

void ensure_schema(Connection& connection, const std::string& server) {
  if (connection.run(Query{select_has_schema}).number(0, 0) == 0) {
    static const std::string statement = make_schema();
    connection.run(Query{statement.c_str()});
  }
  const std::uint64_t found = connection.run(Query{select_format}).number(0, 0);
  if (found == format_version) return;
  throw Error{"cannot use " + server + ": its schema has version " + std::to_string(found) +
              ", and this Sakia knows only version " + std::to_string(format_version) +
              "; use a newer Sakia"};
}

std::uint64_t id_of(std::string_view cluster, std::string_view name, std::uint64_t number) {
  std::string all{cluster};
  all += '\0';
  all += name;
  append_big_endian(all, number);
  return XXH64(all.data(), all.size(), 0) >> 1U;
}

}  // namespace sakia::impl::postgres
