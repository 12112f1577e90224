-- Nexmark's queries for Flink, over the table `event`. Each view has the columns of the view of that
-- name in apps/nexmark/queries.sql.

CREATE TEMPORARY VIEW person AS
SELECT id, name, city, state, ts FROM event WHERE kind = 'person';

CREATE TEMPORARY VIEW auction AS
SELECT id, seller, category, expires, ts FROM event WHERE kind = 'auction';

CREATE TEMPORARY VIEW bid AS
SELECT auction, bidder, price, date_time, extra, ts FROM event WHERE kind = 'bid';

CREATE TEMPORARY VIEW q0 AS SELECT auction, bidder, price, date_time, extra FROM bid;

CREATE TEMPORARY VIEW q1 AS
SELECT auction, bidder, CAST(0.908 * price AS STRING) AS euros, date_time, extra FROM bid;

CREATE TEMPORARY VIEW q2 AS SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;

CREATE TEMPORARY VIEW q3 AS
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

-- A file takes no updates, so this has the same bounds as Sakia's query.
CREATE TEMPORARY VIEW valid_bid AS
SELECT a.id, a.category, b.price, a.ts
FROM auction a JOIN bid b ON a.id = b.auction
WHERE b.ts BETWEEN a.ts AND a.ts + INTERVAL '10' SECOND AND b.date_time <= a.expires;

CREATE TEMPORARY VIEW q4 AS
SELECT category, SUM(price) / COUNT(*) AS average
FROM (
  SELECT window_start, window_end, category, MAX(price) AS price
  FROM TUMBLE(TABLE valid_bid, DESCRIPTOR(ts), INTERVAL '1' DAY)
  GROUP BY window_start, window_end, id, category)
GROUP BY window_start, window_end, category;

CREATE TEMPORARY VIEW counted AS
SELECT window_start, window_end, auction, COUNT(*) AS bids
FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
GROUP BY window_start, window_end, auction;

CREATE TEMPORARY VIEW q5 AS
SELECT c.auction, c.bids
FROM counted c JOIN (
  SELECT window_start, window_end, MAX(bids) AS bids FROM counted
  GROUP BY window_start, window_end) m
ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.bids = m.bids;

CREATE TEMPORARY VIEW tumbled_bid AS
SELECT * FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND);

CREATE TEMPORARY VIEW q7 AS
SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
FROM tumbled_bid b JOIN (
  SELECT window_start, window_end, MAX(price) AS price FROM tumbled_bid
  GROUP BY window_start, window_end) m
ON b.window_start = m.window_start AND b.window_end = m.window_end AND b.price = m.price;

CREATE TEMPORARY VIEW q8 AS
SELECT p.id, p.name,
  1000 * CAST(TIMESTAMPDIFF(SECOND, TIMESTAMP '1970-01-01 00:00:00', p.window_start) AS BIGINT) AS began
FROM (
  SELECT window_start, window_end, id, name
  FROM TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name) p
JOIN (
  SELECT window_start, window_end, seller
  FROM TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller) a
ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;

CREATE TEMPORARY VIEW q11 AS
SELECT bidder, COUNT(*) AS bids, MIN(date_time) AS began, MAX(date_time) + 10000 AS ended
FROM bid GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);
