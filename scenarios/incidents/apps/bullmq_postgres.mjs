// BullMQ on PostgreSQL: `node bullmq_postgres.mjs worker|producer`.
import { createPostgresBackend, Queue, Worker } from "bullmq";
import { effect } from "./effect.mjs";
import { produce } from "./produce.mjs";

const options = { connection: { connectionString: process.env.DATABASE_URL, migrate: true } };

if (process.argv[2] === "worker") {
  const worker = new Worker("jobs", (job) => effect(job.data.key), options, createPostgresBackend);
  worker.on("error", console.error);
} else {
  const queue = new Queue("jobs", options, createPostgresBackend);
  queue.on("error", console.error);
  await produce((key) => queue.add("handle", { key }));
  await queue.close();
}
