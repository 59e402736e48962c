// Prints the seconds that each kind of wait took, on the monotonic and on the wall clock.
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";

async function measure(wait) {
  const [monotonic, wall] = [performance.now(), Date.now()];
  await wait();
  console.log((performance.now() - monotonic) / 1000, (Date.now() - wall) / 1000);
}

await measure(() => setTimeout(60_000));
await measure(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000));
await measure(() => once(new Worker("setTimeout(() => {}, 60_000)", { eval: true }), "exit"));
