import { db } from "./db.js";

await db.query(`
  CREATE TABLE invoice (id serial PRIMARY KEY, customer text NOT NULL);
  CREATE TABLE payment (id serial PRIMARY KEY, invoice_id int NOT NULL UNIQUE REFERENCES invoice)`);
