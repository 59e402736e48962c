import { createPostgresBackend, FlowProducer, Queue, Worker } from "bullmq";
import { recordJob } from "./planting.mjs";

async function plant(name, options, backend) {
  const key = (label, state) => ({ key: recordJob(`${name}-${label}`, state) });
  const queue = new Queue("orders", options, backend);
  const worker = new Worker("orders", null, options, backend);
  const claim = async (data, jobOptions) => {
    await queue.add("job", data, jobOptions);
    return worker.getNextJob("token");
  };
  await (await claim(key("completed", "finished"))).moveToCompleted(null, "token", false);
  await (await claim(key("failed", "dead"))).moveToFailed(new Error("as planned"), "token", false);
  const retried = await claim(key("retried", "delayed"), { attempts: 2, backoff: 600_000 });
  await retried.moveToFailed(new Error("as planned"), "token", false);
  const deduplication = { id: "same", keepLastIfActive: true };
  await claim(key("active", "running"), { deduplication });
  await queue.add("job", key("held-back", "delayed"), { deduplication });
  await queue.add("job", { order: { lines: [key("nested")] } });
  await queue.add("job", key("urgent"), { priority: 3 });
  await queue.add("job", key("later", "delayed"), { delay: 600_000 });
  await new FlowProducer(options, backend).add({
    name: "job",
    queueName: "parents",
    data: key("parent", "delayed"),
    children: [{ name: "job", queueName: "children", data: key("child") }],
  });
  // Fan-in: the key is only in the result of a child, which is removed on completion.
  for (const state of ["ready", "running", "delayed", "dead", "finished"]) {
    const [parents, children] = [`${state}-parents`, `${state}-children`];
    const child = { name: "job", queueName: children, opts: { removeOnComplete: true } };
    const siblings = state === "delayed" ? [child, child] : [child];
    await new FlowProducer(options, backend).add({ name: "job", queueName: parents, children: siblings });
    const fetchJob = (queueName) => new Worker(queueName, null, options, backend).getNextJob("token");
    await (await fetchJob(children)).moveToCompleted(key(`result-${state}`, state), "token", false);
    if (state === "ready" || state === "delayed") continue;
    const parent = await fetchJob(parents);
    if (state === "dead") await parent.moveToFailed(new Error("as planned"), "token", false);
    if (state === "finished") await parent.moveToCompleted(null, "token", false);
  }
  const paused = new Queue("paused", options, backend);
  await paused.pause();
  await paused.add("job", key("paused"));
}

const url = process.env.REDIS_URL;
await plant("redis", { connection: { url } });
await plant("prefixed", { connection: { url: url.replace(/\d+$/, "5") }, prefix: "{shop}:jobs" });
const connection = { connectionString: process.env.DATABASE_URL, schema: "shop", migrate: true };
await plant("postgres", { connection }, createPostgresBackend);
process.exit();
