// A pg-boss app with one queue: `node pg_boss_starter.mjs setup|worker|producer`.
import { PgBoss } from "pg-boss";
import { effect } from "./effect.mjs";
import { produce } from "./produce.mjs";

const role = process.argv[2];
const boss = new PgBoss({ connectionString: process.env.DATABASE_URL });
boss.on("error", console.error);
await boss.start();

if (role === "worker") {
  await boss.work("starter", ([job]) => effect(job.data.key));
  process.on("SIGTERM", () => boss.stop());
} else {
  if (role === "setup") await boss.createQueue("starter");
  else await produce((key, { delay }) => boss.send("starter", { key }, delay ? { startAfter: delay } : {}));
  await boss.stop();
}
