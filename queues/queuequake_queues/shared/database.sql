-- The business data that jobs belong to. `setup` runs every query whose name starts with schema_.

-- name: schema_orders
CREATE TABLE orders (key text PRIMARY KEY);

-- name: place_order
-- A producer that resends may place the same order again.
INSERT INTO orders (key) VALUES (%(key)s) ON CONFLICT DO NOTHING;

-- name: orders
SELECT key FROM orders;
