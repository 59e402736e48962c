// A BullMQ app with a job scheduler: `node bullmq_scheduler.mjs worker|producer`.
import { Queue, Worker } from "bullmq";
import { effect } from "./effect.mjs";
import { produce } from "./produce.mjs";

const connection = { url: process.env.REDIS_URL };
const queue = new Queue("reports", { connection });
queue.on("error", console.error);

if (process.argv[2] === "worker") {
  // The id of a scheduler's job ends in its due time.
  const worker = new Worker("reports", (job) => effect(job.data.key ?? `tick-${job.id}`), { connection });
  worker.on("error", console.error);
} else {
  await queue.upsertJobScheduler("report", { pattern: "* * * * *" });
  await produce((key) => queue.add("handle", { key }));
  await queue.close();
}
