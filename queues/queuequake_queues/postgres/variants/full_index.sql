-- `index: full`

-- name: schema_claim_index
-- Finished rows stay in it, and every claim scans them.
CREATE INDEX jobs_claimable ON jobs (run_at, id);
