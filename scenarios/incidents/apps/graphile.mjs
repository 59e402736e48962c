// Graphile Worker, with the inspector that a library without a preset needs: `node graphile.mjs ROLE`.
import { makeWorkerUtils, run } from "graphile-worker";
import pg from "pg";
import { effect } from "./effect.mjs";
import { produce } from "./produce.mjs";

const options = { connectionString: process.env.DATABASE_URL };

async function query(sql) {
  const client = new pg.Client(options);
  await client.connect();
  const { rows } = await client.query(sql);
  await client.end();
  return rows;
}

const roles = {
  worker: () => run({ ...options, taskList: { handle: ({ key }) => effect(key) } }),

  async producer() {
    const utils = await makeWorkerUtils(options);
    await utils.migrate();
    await produce((key) => utils.addJob("handle", { key }));
    await utils.release();
  },

  // The public view leaves out the payload. A finished job's row is deleted.
  async inspect() {
    const jobs = await query(`
      SELECT payload ->> 'key' AS key,
             CASE WHEN locked_at IS NOT NULL THEN 'running'
                  WHEN attempts >= max_attempts THEN 'dead'
                  WHEN run_at > now() THEN 'delayed'
                  ELSE 'ready' END AS state
      FROM graphile_worker._private_jobs`);
    for (const { key, state } of jobs) console.log(key, state);
  },

  // Safe only while no worker is alive. With others running, name the dead one's id alone.
  unlock: () => query("SELECT graphile_worker.force_unlock_workers(array_agg(locked_by)) FROM graphile_worker.jobs"),
};

await roles[process.argv[2]]();
