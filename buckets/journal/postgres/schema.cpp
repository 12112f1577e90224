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
  id int8,
  cluster text NOT NULL,
  app bytea NOT NULL,
  number int8 NOT NULL,
  epoch int8 NOT NULL DEFAULT 0,
  writer int8 NOT NULL DEFAULT 0,
  stored int8 NOT NULL DEFAULT 0,
  closed int8 NOT NULL DEFAULT 0,
  lost_writes bool NOT NULL DEFAULT false,
  PRIMARY KEY (id, number)
) WITH (fillfactor = 50, vacuum_truncate = false);

CREATE TABLE sakia.former_writers (
  store int8, turn int8, number int8 NOT NULL, writer int8 NOT NULL, stored int8 NOT NULL,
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
//
// Partition 0 is the home's, and has the mark of lost writes for all. Locks are taken in this
// order: the home's row; the advisory lock of the store's ID, to add or retire a writer; another
// partition's row; objects; and the rows that are claimed or released.
constexpr const char* writer_functions = R"sql(
CREATE FUNCTION sakia.begin_batch(the_id int8, the_number int8, me int8, expected int8, serial int8,
                                  needs_standby bool) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE sakia.partitions SET stored = serial
  WHERE id = the_id AND number = the_number AND writer = me AND stored = expected
    AND closed < serial AND NOT lost_writes
    AND (the_number = 0 OR NOT EXISTS (
      SELECT FROM sakia.partitions WHERE id = the_id AND number = 0 AND lost_writes))
    AND current_setting('fsync') = 'on' AND current_setting('full_page_writes') = 'on'
    AND (NOT needs_standby OR current_setting('synchronous_standby_names') <> '');
  IF NOT FOUND THEN
    RAISE 'the batch is out of turn, or the settings are unsafe' USING ERRCODE = 'SK001';
  END IF;
END $$;

-- A frozen or cut-off writer may be in the middle of a batch, and no timeout covers that. A session
-- that is closing the partition holds its row too, and is left to finish.
CREATE FUNCTION sakia.end_batch(the_id int8, the_number int8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  holder xid := (SELECT xmax FROM sakia.partitions WHERE id = the_id AND number = the_number);
BEGIN
  PERFORM pg_terminate_backend(pid) FROM pg_locks
  WHERE transactionid = holder AND mode = 'ExclusiveLock' AND granted AND pid <> pg_backend_pid()
    AND (the_number = 0 OR pid <> ALL (
      ARRAY(SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND pid IS NOT NULL)));
EXCEPTION WHEN insufficient_privilege THEN
  RAISE WARNING 'cannot end the transaction of a former owner; give all nodes the same role';
END $$;

CREATE FUNCTION sakia.last_turn(the_id int8) RETURNS int8
  RETURN (SELECT coalesce(max(turn), 0) FROM sakia.former_writers WHERE store = the_id);

CREATE FUNCTION sakia.retire_writer(the_id int8, the_number int8, the_writer int8, its_last int8)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  next_turn int8;
BEGIN
  PERFORM pg_advisory_xact_lock(the_id);
  next_turn := sakia.last_turn(the_id) + 1;
  INSERT INTO sakia.former_writers VALUES (the_id, next_turn, the_number, the_writer, its_last);
  DELETE FROM sakia.former_writers WHERE store = the_id AND turn <= next_turn - 64;
END $$;

CREATE FUNCTION sakia.open_writer(the_id int8, the_cluster text, the_app bytea, my_epoch int8,
                                  me int8, OUT standing text, OUT latest_epoch int8, OUT my_turn int8)
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
  p sakia.partitions;
BEGIN
  SELECT * INTO p FROM sakia.partitions WHERE id = the_id AND number = 0;
  IF NOT FOUND OR (p.epoch <= my_epoch AND NOT p.lost_writes) THEN
    PERFORM sakia.end_batch(the_id, 0);
    INSERT INTO sakia.partitions VALUES (the_id, the_cluster, the_app, 0) ON CONFLICT DO NOTHING;
    SELECT * INTO p FROM sakia.partitions WHERE id = the_id AND number = 0 FOR UPDATE;
  END IF;
  latest_epoch := p.epoch;
  standing := CASE
    WHEN (p.cluster, p.app) <> (the_cluster, the_app) THEN 'taken'
    WHEN p.lost_writes THEN 'lost'
    WHEN p.epoch > my_epoch THEN 'fenced'
    WHEN EXISTS (SELECT FROM sakia.former_writers WHERE store = the_id AND writer = me)
      THEN 'fenced'
    ELSE 'writer' END;
  IF standing <> 'writer' THEN RETURN; END IF;
  IF p.writer NOT IN (0, me) THEN PERFORM sakia.retire_writer(the_id, 0, p.writer, p.stored); END IF;
  -- A try that its writer gave up on may arrive after that writer's batches.
  UPDATE sakia.partitions SET epoch = my_epoch, writer = me,
    stored = CASE WHEN writer = me THEN stored ELSE 0 END,
    closed = CASE WHEN writer = me THEN closed ELSE 0 END
  WHERE id = the_id AND number = 0;
  my_turn := sakia.last_turn(the_id);
END $$;

-- Ends a writer's batches up to `serial`, and gives its last that is stored. Whenever it gives one
-- it has also written, so that its own commit waits for the disk and the standbys. A writer that
-- has left no trace is forgotten if a turn after `my_turn` has been dropped, and otherwise lost.
CREATE FUNCTION sakia.settle(the_id int8, the_cluster text, the_app bytea, the_number int8,
                             my_turn int8, me int8, acknowledged int8, serial int8,
                             OUT standing text, OUT latest_epoch int8, OUT last_stored int8)
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM sakia.end_batch(id, number) FROM sakia.partitions
  WHERE id = the_id AND number = the_number AND writer = me;
  UPDATE sakia.partitions SET closed = greatest(closed, serial)
  WHERE id = the_id AND number = the_number AND writer = me RETURNING stored INTO last_stored;
  standing := CASE WHEN FOUND THEN 'writer' ELSE 'fenced' END;
  IF standing = 'fenced' THEN
    UPDATE sakia.former_writers SET stored = stored WHERE store = the_id AND writer = me
    RETURNING stored INTO last_stored;
    IF NOT FOUND AND sakia.last_turn(the_id) - 64 > my_turn THEN standing := 'forgotten'; END IF;
  END IF;
  IF standing <> 'forgotten' AND coalesce(last_stored, -1) < acknowledged THEN
    PERFORM sakia.end_batch(the_id, 0);
    INSERT INTO sakia.partitions (id, cluster, app, number, lost_writes)
    VALUES (the_id, the_cluster, the_app, 0, true)
    ON CONFLICT (id, number) DO UPDATE SET lost_writes = true;
  END IF;
  SELECT epoch, CASE WHEN lost_writes THEN 'lost' ELSE standing END INTO latest_epoch, standing
  FROM sakia.partitions WHERE id = the_id AND number = 0;
END $$;
)sql";

// A follower's partition has one writer in its life.
constexpr const char* partition_functions = R"sql(
CREATE FUNCTION sakia.open_partition(the_id int8, the_cluster text, the_app bytea, the_number int8,
                                     me int8,
                                     OUT standing text, OUT latest_epoch int8, OUT my_turn int8)
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
  home sakia.partitions;
BEGIN
  PERFORM pg_advisory_xact_lock(the_id);
  SELECT * INTO home FROM sakia.partitions
  WHERE id = the_id AND number = 0 AND cluster = the_cluster AND app = the_app;
  standing := CASE
    WHEN NOT FOUND THEN 'absent'
    WHEN home.lost_writes THEN 'lost'
    WHEN EXISTS (SELECT FROM sakia.former_writers WHERE store = the_id AND number = the_number)
      OR EXISTS (SELECT FROM sakia.partitions
                 WHERE id = the_id AND number = the_number AND writer <> me) THEN 'fenced'
    ELSE 'writer' END;
  IF standing <> 'writer' THEN RETURN; END IF;
  -- A second try writes too, so that it waits for the standbys.
  INSERT INTO sakia.partitions (id, cluster, app, number, writer)
  VALUES (the_id, the_cluster, the_app, the_number, me)
  ON CONFLICT (id, number) DO UPDATE SET writer = me;
  my_turn := sakia.last_turn(the_id);
END $$;

-- It always writes. A partition that is not open is retired too, since its opening may be under way.
CREATE FUNCTION sakia.close_partition(the_id int8, the_number int8) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
  p sakia.partitions;
BEGIN
  PERFORM pg_advisory_xact_lock(the_id);
  UPDATE sakia.former_writers SET stored = stored WHERE store = the_id AND number = the_number;
  IF FOUND THEN RETURN; END IF;
  PERFORM sakia.end_batch(the_id, the_number);
  DELETE FROM sakia.partitions WHERE id = the_id AND number = the_number RETURNING * INTO p;
  PERFORM sakia.retire_writer(the_id, the_number, coalesce(p.writer, 0), coalesce(p.stored, 0));
END $$;

CREATE FUNCTION sakia.close_partitions(the_id int8) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(the_id);
  PERFORM sakia.close_partition(id, number) FROM sakia.partitions WHERE id = the_id AND number <> 0;
END $$;
)sql";

// For the rows that several writers change.
constexpr const char* shared_row_functions = R"sql(
CREATE FUNCTION sakia.claim_rows(the_id int8, keys bytea[], formers bytea[], news bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  claimed bytea[];
BEGIN
  WITH put AS (
    INSERT INTO sakia.rows AS held
    SELECT the_id, sakia.head(whole), sakia.digest(whole), sakia.tail(whole), given
    FROM (SELECT unnest(keys), unnest(news)) AS one (whole, given)
    ON CONFLICT (store, key, digest) DO UPDATE SET value = excluded.value
    WHERE held.value IN (excluded.value, formers[array_position(keys, held.key || held.tail)])
    RETURNING key || tail AS whole)
  SELECT array_agg(whole) INTO claimed FROM put;
  IF cardinality(claimed) = cardinality(keys) THEN RETURN; END IF;
  RAISE 'another request has an idempotency key' USING ERRCODE = 'SK002', DETAIL = (
    SELECT string_agg(place::text, ' ') FROM unnest(keys) WITH ORDINALITY AS one (whole, place)
    WHERE whole NOT IN (SELECT unnest(claimed)));
END $$;

CREATE FUNCTION sakia.release_rows(the_id int8, keys bytea[], formers bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  whole bytea;
  former bytea;
BEGIN
  FOR whole, former IN SELECT unnest(keys), unnest(formers) LOOP
    DELETE FROM sakia.rows WHERE store = the_id AND key = sakia.head(whole)
      AND digest = sakia.digest(whole) AND value = former;
  END LOOP;
END $$;

-- It runs under the row's lock, so it finds the chunks of whichever writer came before.
CREATE FUNCTION sakia.drop_chunks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM sakia.erase_chunks(OLD.store, ARRAY[OLD.key || OLD.tail], '{}', '{}');
  RAISE INFO 'erasing';
  RETURN NULL;
END $$;
CREATE TRIGGER drop_chunks AFTER UPDATE OR DELETE ON sakia.rows
FOR EACH ROW WHEN (OLD.rest IS NOT NULL) EXECUTE FUNCTION sakia.drop_chunks();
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
  for (const char* part : {tables, key_functions, writer_functions, partition_functions,
                           shared_row_functions, overflow_functions}) {
    sql += part;
  }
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
