-- `index: none`

-- name: schema_claim_index
DROP INDEX IF EXISTS jobs_claimable;
