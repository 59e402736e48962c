import { db } from "./db.js";

const { rows } = await db.query("SELECT invoice_id, count(*) FROM payment GROUP BY invoice_id");
for (const row of rows) console.log(row.invoice_id, row.count);
