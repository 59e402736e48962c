import { createInterface } from "node:readline";
import { createInvoice } from "./invoices.js";

for await (const line of createInterface({ input: process.stdin })) {
  const [key] = line.split(" ");
  console.log(`ok ${key} ${await createInvoice(key)}`);
}
