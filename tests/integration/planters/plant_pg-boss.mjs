import { PgBoss } from "pg-boss";
import { recordJob } from "./planting.mjs";

for (const schema of ["pgboss", "shop"]) {
  const key = (label, state) => ({ key: recordJob(`${schema}-${label}`, state) });
  const boss = await new PgBoss({ connectionString: process.env.DATABASE_URL, schema, supervise: false }).start();
  const claim = async (data, options) => {
    await boss.send("orders", data, options);
    return (await boss.fetch("orders"))[0].id;
  };
  await boss.createQueue("orders");
  await boss.createQueue("graveyard");
  await boss.createQueue("apart", { partition: true });
  await boss.complete("orders", await claim(key("completed", "finished")));
  await boss.fail("orders", await claim(key("failed", "dead"), { retryLimit: 0 }));
  await boss.fail("orders", await claim(key("buried", "dead"), { retryLimit: 0, deadLetter: "graveyard" }));
  await boss.fail("orders", await claim(key("retried", "delayed"), { retryDelay: 600 }));
  await claim(key("active", "running"));
  await boss.cancel("orders", await boss.send("orders", key("cancelled", "dead")));
  await boss.send("orders", { order: { lines: [key("nested")] } });
  await boss.send("orders", key("later", "delayed"), { startAfter: 600 });
  await boss.send("apart", key("partitioned"));
  await boss.schedule("apart", "0 0 1 1 *", key("cron", "delayed"));
  // Fan-in: the key is only in the output of a dependency.
  for (const state of ["delayed", "finished"]) {
    const [source, target] = [`${state}-source`, `${state}-target`];
    const dependent = key(`dependent-${state}`, state === "finished" ? state : "ready");
    await boss.createQueue(source);
    await boss.createQueue(target);
    await boss.flow([
      { ref: "source", name: source },
      { ref: "target", name: target, data: dependent, dependsOn: ["source"] },
    ]);
    await boss.complete(source, (await boss.fetch(source))[0].id, key(`output-${state}`, state));
    await boss.resolveFlow();
    if (state === "finished") await boss.complete(target, (await boss.fetch(target))[0].id);
  }
  await boss.flow([
    { ref: "source", name: "apart" },
    { ref: "target", name: "apart", data: key("blocked", "delayed"), dependsOn: ["source"] },
  ]);
}
process.exit();
