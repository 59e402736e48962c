import { Queue } from "bullmq";
import { db } from "./db.js";

const payments = new Queue("payments", { connection: { url: process.env.REDIS_URL } });

export async function createInvoice(customer) {
  const { rows } = await db.query("INSERT INTO invoice (customer) VALUES ($1) RETURNING id", [customer]);
  await payments.add("collect", { invoiceId: rows[0].id });
  return rows[0].id;
}
