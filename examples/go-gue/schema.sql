CREATE TABLE IF NOT EXISTS parcel (id bigserial PRIMARY KEY, recipient text NOT NULL);
CREATE TABLE IF NOT EXISTS label (parcel_id bigint NOT NULL REFERENCES parcel, tracking_code text NOT NULL);

-- The table that gue expects.
CREATE TABLE IF NOT EXISTS gue_jobs (
  job_id text PRIMARY KEY,
  queue text NOT NULL,
  job_type text NOT NULL,
  args bytea NOT NULL,
  priority smallint NOT NULL,
  run_at timestamptz NOT NULL,
  error_count integer NOT NULL DEFAULT 0,
  last_error text,
  created_at timestamptz NOT NULL,
  updated_at timestamptz NOT NULL
);
