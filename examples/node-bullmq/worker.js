import { Worker } from "bullmq";
import { db } from "./db.js";
import { effect } from "./effect.js";

async function collect({ data: { invoiceId } }) {
  await db.query("INSERT INTO payment (invoice_id) VALUES ($1) ON CONFLICT DO NOTHING", [invoiceId]);
  await effect(invoiceId);
}

new Worker("payments", collect, { connection: { url: process.env.REDIS_URL } }).on("error", console.error);
