-- A data folder's objects.sqlite in version 1 of its format. Every later Sakia must read it, so
-- never change this file: add one for the new version.
PRAGMA application_id = 1398893417;
PRAGMA user_version = 1;
CREATE TABLE objects (
  id INTEGER PRIMARY KEY,
  app BLOB NOT NULL,
  bucket BLOB NOT NULL,
  key BLOB NOT NULL,
  group_name BLOB NOT NULL,
  event_time INTEGER,
  size INTEGER NOT NULL CHECK (size >= 0),
  UNIQUE (app, bucket, key)
) STRICT;
CREATE TABLE chunks (
  object INTEGER NOT NULL,
  position INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (object, position)
) STRICT;
INSERT INTO objects VALUES
  (1, CAST('app' AS BLOB), CAST('bucket' AS BLOB), x'00ff', CAST('group' AS BLOB), 1500000000, 11),
  (2, CAST('app' AS BLOB), CAST('bucket' AS BLOB), x'', x'', NULL, 0);
INSERT INTO chunks VALUES (1, 6, CAST('world' AS BLOB)), (1, 0, CAST('hello ' AS BLOB));
