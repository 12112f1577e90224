-- Nexmark's queries for DuckDB, with the meaning that they have in the suite for Flink. Each view
-- has the columns of that query's output lines. First name the file of events:
--
--     SET VARIABLE events = 'events.jsonl';

CREATE TABLE event AS
FROM read_json(getvariable('events'), format = 'newline_delimited', columns = {
  kind: 'VARCHAR', date_time: 'BIGINT', extra: 'VARCHAR', id: 'BIGINT',
  name: 'VARCHAR', city: 'VARCHAR', state: 'VARCHAR',
  seller: 'BIGINT', category: 'BIGINT', expires: 'BIGINT',
  auction: 'BIGINT', bidder: 'BIGINT', price: 'BIGINT'});

CREATE VIEW person AS SELECT id, name, city, state, date_time FROM event WHERE kind = 'person';
CREATE VIEW auction AS
SELECT id, seller, category, expires, date_time FROM event WHERE kind = 'auction';
CREATE VIEW bid AS SELECT auction, bidder, price, date_time, extra FROM event WHERE kind = 'bid';

-- Pass through.
CREATE VIEW q0 AS SELECT auction, bidder, price, date_time, extra FROM bid;

-- Currency conversion. The price has three decimals.
CREATE VIEW q1 AS SELECT auction, bidder, 0.908 * price AS euros, date_time, extra FROM bid;

-- Selection.
CREATE VIEW q2 AS SELECT auction, price FROM bid WHERE auction % 123 = 0;

-- Local item suggestion.
CREATE VIEW q3 AS
SELECT person.name, person.city, person.state, auction.id
FROM auction JOIN person ON auction.seller = person.id
WHERE auction.category = 10 AND person.state IN ('OR', 'ID', 'CA');

-- Average winning price for a category, rounded down.
CREATE VIEW q4 AS
WITH winner AS (
  SELECT a.category, max(b.price) AS price
  FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
  GROUP BY a.id, a.category)
SELECT category, sum(price) // count(*) AS average FROM winner GROUP BY category;

-- Hot items: the auctions with the most bids in each window of 10 s, every 2 s.
CREATE VIEW q5 AS
WITH counted AS (
  SELECT date_time - date_time % 2000 - back AS window_start, auction, count(*) AS bids
  FROM bid, range(0, 10000, 2000) AS slides(back)
  GROUP BY ALL)
SELECT auction, bids FROM counted QUALIFY bids = max(bids) OVER (PARTITION BY window_start);

-- Highest bids in each window of 10 s.
CREATE VIEW q7 AS
SELECT auction, price, bidder, date_time, extra FROM bid
QUALIFY price = max(price) OVER (PARTITION BY date_time // 10000);

-- People who registered and opened an auction in the same window of 10 s.
CREATE VIEW q8 AS
SELECT DISTINCT p.id, p.name, p.date_time - p.date_time % 10000 AS window_start
FROM person p JOIN auction a ON p.id = a.seller AND p.date_time // 10000 = a.date_time // 10000;

-- Each bidder's sessions. Bids at most 10 s apart are in the same session.
CREATE VIEW q11 AS
WITH marked AS (
  SELECT bidder, date_time,
    coalesce(date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) > 10000, true)
      AS is_first
  FROM bid),
numbered AS (
  SELECT *, sum(is_first::INT) OVER (PARTITION BY bidder ORDER BY date_time) AS session FROM marked)
SELECT bidder, count(*) AS bids, min(date_time) AS session_start,
  max(date_time) + 10000 AS session_end
FROM numbered GROUP BY bidder, session;
